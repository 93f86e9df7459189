"""gRPC over mutual TLS. There is no other mode."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from gridids_flwr import wire
from gridids_flwr.errors import InputError, RunError
from gridids_flwr.fleet import monitor
from gridids_flwr.fleet.roster import AUTHORITY, CERTIFICATE, KEY, MAX_BOXES, Box, Member

MAX_MESSAGE_BYTES = 48 << 20
CALLS_A_CALLER = 4
SERVICE, METHOD = "gridids.v2.Fleet", "Exchange"
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    ("grpc.so_reuseport", 0),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 3000),
]
Handler = Callable[[Member, bytes], bytes]


def require_size(message: bytes, what: str) -> None:
    """The receiver would refuse it, however often it was sent."""
    if len(message) > MAX_MESSAGE_BYTES:
        raise RunError(
            f"{what} is {len(message) / 2**20:.3g} MB, "
            f"and the limit is {MAX_MESSAGE_BYTES / 2**20:.3g} MB; "
            "use a smaller model, fewer columns, or fewer meters under one edge"
        )


def require_run(theirs: str, ours: str) -> None:
    if theirs != ours:
        raise wire.MalformedError(f"is in run {theirs[:60]}, and this node is in {ours}")


def _read_keys(box: Box) -> tuple[bytes, bytes, bytes]:
    try:
        key, certificate, authority = (
            (box.folder / name).read_bytes() for name in (KEY, CERTIFICATE, AUTHORITY)
        )
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    return key, certificate, authority


def listen(box: Box, admitted: Callable[[], list[Member]], handle: Handler) -> grpc.Server:
    """Serve the admitted boxes. A caller is known by its certificate, before a byte is read."""
    calls: Counter[str] = Counter()
    counting = threading.Lock()

    def exchange(requests: Iterator[bytes], context: Any) -> bytes:
        names = [name.decode(errors="replace") for name in context.peer_identities() or ()]

        def refuse(code: grpc.StatusCode, reason: str) -> None:
            monitor.log("refused", caller=",".join(names), reason=reason[:300])
            context.abort(code, reason[:300])

        caller = next((member for member in admitted() if [member.identity] == names), None)
        if caller is None:
            refuse(
                grpc.StatusCode.PERMISSION_DENIED,
                "revoked, unknown, or the wrong role for this node",
            )
        assert caller
        with counting:
            calls[caller.name] += 1
        try:
            if calls[caller.name] > CALLS_A_CALLER:
                refuse(grpc.StatusCode.RESOURCE_EXHAUSTED, "too many calls at once")
            request = next(requests)
            monitor.BYTES.labels("received").inc(len(request))
            response = handle(caller, request)
            monitor.BYTES.labels("sent").inc(len(response))
        except wire.MalformedError as error:
            refuse(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except grpc.RpcError, StopIteration:
            refuse(
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                f"a message that is cut off, or over {MAX_MESSAGE_BYTES >> 20} MB",
            )
        finally:
            with counting:
                calls[caller.name] -= 1
        return response

    key, certificate, authority = _read_keys(box)
    threads = CALLS_A_CALLER * MAX_BOXES  # each is made when it is needed, and boxes may be added
    handlers = grpc.method_handlers_generic_handler(
        SERVICE, {METHOD: grpc.stream_unary_rpc_method_handler(exchange)}
    )
    server = grpc.server(
        ThreadPoolExecutor(threads), [handlers], options=_OPTIONS, maximum_concurrent_rpcs=threads
    )
    credentials = grpc.ssl_server_credentials(
        [(key, certificate)], authority, require_client_auth=True
    )
    for address in box.listen_addresses:
        try:
            server.add_secure_port(address, credentials)
        except RuntimeError as error:
            raise RunError(
                f"cannot listen on {address}: the port is taken, "
                "the address is not this box's, or its key is damaged"
            ) from error
    server.start()
    return server


class Connection:
    """Calls to one other box, which must prove to be the one that the roster now names."""

    def __init__(self, box: Box, name: str) -> None:
        self._box, self.name = box, name
        self._member: Member | None = None
        self._channel: grpc.Channel | None = None
        self._noted = "", False

    def call(self, request: bytes, timeout: float) -> bytes | None:
        """The response, or None if the box is out of reach or refuses. A change is logged once."""
        member = next(
            (member for member in self._box.roster.members if member.name == self.name), None
        )
        if member is None or member.revoked:
            self._note("revoked")
            return None
        if member != self._member or self._channel is None:
            self._connect(member)
        assert self._channel
        try:
            response: bytes = self._channel.unary_unary(f"/{SERVICE}/{METHOD}")(
                request, timeout=timeout
            )
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                self._member = None  # the connection may be dead without our knowing
            older = error.code() == grpc.StatusCode.UNIMPLEMENTED
            details = "that box runs another release of GridIDS" if older else error.details()
            self._note(error.code().name.lower(), details)
            return None
        monitor.BYTES.labels("sent").inc(len(request))
        monitor.BYTES.labels("received").inc(len(response))
        self._note("connected")
        return response

    def _connect(self, member: Member) -> None:
        if self._channel:
            self._channel.close()
        key, certificate, authority = _read_keys(self._box)
        options = [
            *_OPTIONS,
            ("grpc.ssl_target_name_override", member.identity),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        credentials = grpc.ssl_channel_credentials(authority, key, certificate)
        self._member = member
        self._channel = grpc.secure_channel(self._box.address_of(member), credentials, options)

    def _note(self, state: str, details: str | None = None) -> None:
        facts = {"details": details[:300], **monitor.about_the_clock(details)} if details else {}
        if (state, "clock" in facts) != self._noted:
            self._noted = state, "clock" in facts
            monitor.log("link", to=self.name, state=state, **facts)
