"""tshark's command line, and the fields that this version of it has."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Collection, Sequence
from typing import IO, Any

from gridids_flwr.data.reading.captures.protocol import Decoding, Protocol, label_field
from gridids_flwr.errors import InputError

AGGREGATOR = "\x1f"
ORDER = "gridids.order"
FRAME_FIELDS = """frame.number frame.time_epoch frame.len frame.protocols eth.src eth.dst
sll.src.eth vlan.id ip.src ip.dst ipv6.src ipv6.dst tcp.srcport tcp.dstport udp.srcport udp.dstport
tcp.segment _ws.malformed""".split()
_PREFERENCES = "tcp.calculate_timestamps:FALSE", "tcp.track_bytes_in_flight:FALSE"
# Dissectors read what an attacker wrote, and need no rights. Newer ones run no script as root.
_UNPRIVILEGED: dict[str, Any] = {"user": 65534, "group": 65534, "extra_groups": []}
# `-T fields` lists each field's values apart, and gives no labels. This adds, as fields, the order
# in which they came in a frame with several messages, and the labels that a table asks for.
_SCRIPT = """
local proto, order = Proto("gridids", "GridIDS"), ProtoField.string("gridids.order")
local fields, tables = {order}, {%s}
for _, t in ipairs(tables) do
  for i, name in ipairs(t.repeats) do t.repeats[i] = Field.new(name) end
  for i, name in ipairs(t.labels) do
    t.labels[i] = {Field.new(name), ProtoField.string("gridids.label." .. name)}
    fields[#fields + 1] = t.labels[i][2]
  end
end
proto.fields = fields
function proto.dissector(_, packet, tree)
  if packet.port_type == 0 then return end
  for _, t in ipairs(tables) do
    if t.repeats[1]() then
      for _, label in ipairs(t.labels) do
        for _, found in ipairs({label[1]()}) do tree:add(label[2], found.display) end
      end
      for _, field in ipairs(t.repeats) do
        if select("#", field()) > 1 then
          local marks = {}
          for _, found in ipairs({all_field_infos()}) do marks[#marks + 1] = t.marks[found.name] end
          tree:add(order, table.concat(marks, " "))
          return
        end
      end
      return
    end
  end
end
register_postdissector(proto, %s)  -- labels need the whole tree, which is slower
"""


def program(name: str) -> str:
    if not (path := shutil.which(name)):
        raise InputError(
            f"reading a capture needs Wireshark's {name}; install it, as with `apt install tshark`"
        )
    return path


class Tshark:
    """Starts tshark on standard input. It ends when that is closed, so it never outlives us."""

    def __init__(
        self, decoding: Decoding, wanted: Sequence[str], note: Callable[[str], None]
    ) -> None:
        self._program, self._decoding, self._note = program("tshark"), decoding, note
        self._lacking: set[str] = set()
        self._wanted = wanted

    @property
    def protocols(self) -> list[Protocol]:
        return [p for p in self._decoding.protocols if p.message not in self._lacking]

    @property
    def fields(self) -> list[str]:
        protocols = self.protocols
        labels = [label_field(name) for protocol in protocols for name in self._labelled(protocol)]
        wanted = [*FRAME_FIELDS, *(field for protocol in protocols for field in protocol.fields)]
        return [f for f in dict.fromkeys([*wanted, *labels, ORDER]) if f not in self._lacking]

    def arguments(self) -> list[str]:
        """All but the script."""
        preferences = [*_PREFERENCES, *(one for p in self.protocols for one in p.preferences)]
        by_name = {protocol.name: protocol for protocol in self.protocols}
        preferences += [
            f"{p.port_setting}:{','.join(map(str, self._decoding.ports_of(p)))}"
            for p in self.protocols
            if p.port_setting and self._decoding.ports_of(p) != list(p.ports)
        ]
        ports = [
            f"{transport}.port=={port},{by_name[name].dissector or by_name[name].filter}"
            for name, port in self._decoding.ports
            for transport in ("tcp", "udp")
            if f"{transport} {name}" not in self._lacking and name in by_name
        ]
        return [
            *(self._program, "-n", "-T", "fields", "-E", f"aggregator={AGGREGATOR}"),
            *(word for one in preferences for word in ("-o", one)),
            *(word for one in ports for word in ("-d", one)),
            *(word for one in self.fields for word in ("-e", one)),
        ]

    def start(self, errors: IO[bytes], *, prompt: bool) -> subprocess.Popen[bytes]:
        """With `prompt`, each line is written at once."""
        with tempfile.TemporaryFile() as script:
            script.write(self._script().encode())
            script.flush()
            os.fchmod(script.fileno(), 0o644)
            script.seek(0)
            return subprocess.Popen(
                [
                    *self.arguments(),
                    "-X",
                    f"lua_script:/dev/fd/{script.fileno()}",
                    *["-l"] * prompt,
                    "-r",
                    "-",
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                pipesize=1 << 20,
                pass_fds=[script.fileno()],
                # No user's own settings or plug-ins may change what a model is shown.
                env=os.environ | {"WIRESHARK_CONFIG_DIR": "/nonexistent", "HOME": "/nonexistent"},
                start_new_session=True,  # Ctrl-C is for us
                cwd="/",
                **_UNPRIVILEGED if os.geteuid() == 0 else {},
            )

    def adapt(self, complaint: str) -> bool:
        """Do without what tshark says that it lacks. False if that was not its complaint."""
        _, _, listed = complaint.partition("fields aren't valid:")
        lacking = set(listed.split()) & set(self.fields)
        for dissector, transport in re.findall(
            r'"(\S+)" isn\'t valid for layer type "(\w+)', complaint
        ):
            named = (p.name for p in self.protocols if dissector in (p.dissector, p.filter))
            lacking |= {f"{transport} {name}" for name in named} - self._lacking
        ours = {field for field in lacking if field.startswith("gridids.")}
        if ours and ours == lacking:
            raise InputError(
                "this tshark was built without Lua, or forbids it; install the system's own"
            )
        for field in lacking & {f for protocol in self._decoding.own for f in protocol.fields}:
            self._note(f"this tshark has no field {field}; its column is left blank")
        self._lacking |= lacking - ours
        return bool(lacking)

    def _labelled(self, protocol: Protocol) -> list[str]:
        points = [point for point in protocol.points if point.label]
        needed = [p for p in points if not self._wanted or any(map(p.could_name, self._wanted))]
        return sorted({point.value for point in needed} - self._lacking)

    def _script(self) -> str:
        def listed(names: Collection[str]) -> str:
            return "{" + ", ".join(f'"{name}"' for name in names if name not in self._lacking) + "}"

        def entry(protocol: Protocol) -> str:
            marks = ", ".join(f'["{field}"] = {mark}' for mark, field in enumerate(protocol.fields))
            repeats, labels = [protocol.message, *protocol.groups], self._labelled(protocol)
            return (
                f"{{repeats = {listed(repeats)}, labels = {listed(labels)}, marks = {{{marks}}}}}"
            )

        carried = [protocol for protocol in self.protocols if self._decoding.ports_of(protocol)]
        whole_tree = "true" if any(map(self._labelled, carried)) else "false"
        return _SCRIPT % (", ".join(map(entry, carried)), whole_tree)
