"""Alerts as OCSF Detection Findings, Suricata EVE or CEF, and scores as CSV. Text stays text."""

import ipaddress
import re
import secrets
import time
import zlib
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from gridids_flwr import __version__
from gridids_flwr.arrays import Array
from gridids_flwr.data.reading import addresses, cells
from gridids_flwr.detection.alerts import ANOMALY, ENDS, Alert
from gridids_flwr.detection.detector import UNREADABLE, Verdicts
from gridids_flwr.detection.frames import MESSAGE

SCORES_HEADER = b"row,alert,class,confidence,novelty\n"
_LOCAL_RULES = 1_000_000  # Suricata leaves the million signature ids from here to its users
_PROTOCOLS = {"1": "ICMP", "6": "TCP", "17": "UDP"}
_STREAM = f"{int(time.time()):x}-{secrets.token_hex(4)}"  # with the row, makes each finding's uid
_OCSF_METADATA = msgspec.Raw(
    msgspec.json.encode(
        {
            "version": "1.3.0",
            "product": {"name": "GridIDS", "vendor_name": "GridIDS", "version": __version__},
        }
    )
)
_CEF_HEADER = str.maketrans(
    {"\\": "\\\\", "|": "\\|"} | dict.fromkeys(map(chr, (*range(32), 0x85, 0x2028, 0x2029)), " ")
)
_CEF_VALUE = _CEF_HEADER | str.maketrans({"|": "|", "=": "\\=", "\n": "\\n", "\r": "\\r"})
_NO_CLASS = {ANOMALY: "Traffic unlike any normal row", UNREADABLE: "A row that could not be read"}
_json = msgspec.json.Encoder()


def _uid(alert: Alert) -> str:
    return f"{_STREAM}-{alert.row}"


def _description(alert: Alert) -> str:
    return "".join(f"{reason}. " for reason in alert.reasons).strip()


def _parties(alert: Alert) -> tuple[list[str], list[str]]:
    """All of an incident's sources, and all of its targets."""
    sources = dict.fromkeys(pair[0] or pair[1] for pair in alert.pairs)
    targets = dict.fromkeys(pair[2] or pair[3] for pair in alert.pairs)
    return list(filter(None, sources)), list(filter(None, targets))


def _title(alert: Alert) -> str:
    if alert.kind == ANOMALY and alert.reasons:
        return "Behaviour unlike any in training"
    return _NO_CLASS.get(alert.kind) or f"Attack: {alert.kind}"


def _is_known_attack(alert: Alert) -> bool:
    return alert.kind not in _NO_CLASS


@lru_cache(maxsize=4096)
def _ip_version(text: str) -> int:
    try:
        return 0 if "%" in text else ipaddress.ip_address(text).version
    except ValueError:
        return 0


def _port(text: str) -> int | None:
    whole = text if text.isdecimal() else cells.category_word(text)
    return int(whole) if whole.isdecimal() and int(whole) < 65536 else None


@lru_cache(maxsize=4096)
def _mac(text: str) -> str | None:
    return (
        bytes.fromhex(re.sub("[:.-]", "", text)).hex(":") if re.match(addresses.MAC, text) else None
    )


type _End = tuple[str, str | None, int | None]  # address, MAC address, port


def _ends(context: dict[str, str]) -> tuple[_End, _End]:
    get = context.get
    return (
        (get("source address", ""), _mac(get("source MAC", "")), _port(get("source port", ""))),
        (
            get("destination address", ""),
            _mac(get("destination MAC", "")),
            _port(get("service port", "")),
        ),
    )


def _time_of(alert: Alert) -> str:
    return "record" if alert.dated else "reading"


def _protocol(alert: Alert) -> str:
    written = alert.context.get("protocol", "")
    return _PROTOCOLS.get(written, written.upper())


class _FindingInfo(msgspec.Struct, gc=False, omit_defaults=True):
    uid: str
    title: str
    types: tuple[str, ...]
    desc: str | None = None


class _Unmapped(msgspec.Struct, gc=False, rename={"kind": "class"}, omit_defaults=True):
    row: int
    kind: str
    novelty: float
    top_columns: Sequence[str]
    record: dict[str, str]
    time_of: str
    ports: Sequence[str] | None = None
    reasons: Sequence[str] | None = None
    rows_of_unlisted_endpoints: int | None = None
    frames: Sequence[int] | None = None
    wireshark_filter: str | None = None


class _Finding(msgspec.Struct, gc=False):
    """An OCSF Detection Finding. A struct is made and written several times as fast as a dict."""

    severity_id: int
    time: int
    start_time: int
    end_time: int
    count: int
    confidence_score: int
    finding_info: _FindingInfo
    unmapped: _Unmapped
    evidences: list[dict[str, Any]] | msgspec.UnsetType
    activity_id: int  # 1 creates the finding, and 2 updates it
    type_uid: int
    class_uid: int = 2004
    category_uid: int = 2
    metadata: msgspec.Raw = _OCSF_METADATA


def _ocsf(alert: Alert) -> _Finding:
    start, own = int(alert.first * 1000), alert.context
    evidences = [evidence] if (evidence := own and _evidence(own)) else []
    if len(alert.pairs) > len(evidences):
        others = alert.pairs[len(evidences) :]
        evidences += filter(None, (_evidence(dict(zip(ENDS, p, strict=True))) for p in others))
    return _Finding(
        4 if _is_known_attack(alert) else 3,
        start,
        start,
        int(alert.last * 1000),
        alert.count,
        int(alert.confidence * 100 + 0.5),
        _FindingInfo(
            _uid(alert),
            _title(alert),
            (alert.kind, *alert.other_kinds),
            _description(alert) if alert.reasons else None,
        ),
        _Unmapped(
            alert.row,
            alert.kind,
            alert.novelty,
            alert.columns,
            own,
            _time_of(alert),
            alert.ports or None,
            alert.reasons or None,
            alert.unlisted or None,
            *(list(alert.frames.listed), alert.frames.filter) if alert.frames else (),
        ),
        evidences or msgspec.UNSET,
        1 + alert.update,
        200401 + alert.update,
    )


def _evidence(context: dict[str, str]) -> dict[str, Any]:
    evidence = {}
    for name, (address, mac, port) in zip(
        ("src_endpoint", "dst_endpoint"), _ends(context), strict=True
    ):
        if known_as := address or mac:  # OCSF wants an IP address or a name
            endpoint: dict[str, Any] = {"ip" if _ip_version(known_as) else "name": known_as}
            if mac:
                endpoint["mac"] = mac
            if port is not None:
                endpoint["port"] = port
            evidence[name] = endpoint
    return evidence


@lru_cache(maxsize=64)
def _eve_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")


def _eve(alert: Alert) -> dict[str, Any]:
    (source, source_mac, source_port), (target, target_mac, target_port) = _ends(alert.context)
    details = {
        "class": alert.kind,
        "confidence": f"{alert.confidence:.3f}",
        "novelty": f"{alert.novelty:.3f}",
        "count": str(alert.count),
        "row": str(alert.row),
        "time_of": _time_of(alert),
    }
    details |= {
        f"record_{role.replace(' ', '_').lower()}": text for role, text in alert.context.items()
    }
    macs = {name: mac for name, mac in (("src_mac", source_mac), ("dest_mac", target_mac)) if mac}
    event = {
        "timestamp": _eve_time(alert.first),
        "event_type": "alert",
        "src_ip": source if _ip_version(source) else None,
        "src_port": source_port,
        "dest_ip": target if _ip_version(target) else None,
        "dest_port": target_port,
        "proto": _protocol(alert) or None,
        "ether": macs or None,
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": _LOCAL_RULES + zlib.crc32(alert.kind.encode()) % _LOCAL_RULES,
            "rev": 1,
            "signature": f"GridIDS {_title(alert)}",
            "category": alert.kind,
            "severity": 1 if _is_known_attack(alert) else 2,
            "metadata": {name: [text] for name, text in details.items()}
            | {"top_columns": alert.columns}
            | ({"ports": alert.ports} if alert.ports else {})
            | (_eve_incident(alert) if alert.reasons else {})
            | {name: [text] for name, text in _of_capture(alert).items()},
        },
    }
    return {name: value for name, value in event.items() if value is not None}


def _eve_incident(alert: Alert) -> dict[str, Sequence[str]]:
    sources, targets = _parties(alert)
    facts: dict[str, Sequence[str]] = {
        "incident_id": [_uid(alert)],
        "end": [_eve_time(alert.last)],
        "reasons": alert.reasons,
        "sources": sources,
        "targets": targets,
        "other_classes": alert.other_kinds,
        "rows_of_unlisted_endpoints": [str(alert.unlisted)] * bool(alert.unlisted),
    }
    return {name: texts for name, texts in facts.items() if texts}


def _of_capture(alert: Alert) -> dict[str, str]:
    if not alert.frames:
        return {}
    return {
        "frames": ",".join(map(str, alert.frames.listed)),
        "wireshark_filter": alert.frames.filter,
        "message": alert.context.get(MESSAGE, ""),
    }


def _cef_capture(alert: Alert) -> dict[str, str]:
    if not (facts := _of_capture(alert)):
        return {}
    return {
        "act": facts["message"][:63],
        "flexString1Label": "frames",
        "flexString1": facts["frames"],
        "flexString2Label": "wiresharkFilter",
        "flexString2": facts["wireshark_filter"],
    }


def _cef_incident(alert: Alert) -> dict[str, str | int | None]:
    sources, targets = _parties(alert)
    return {
        "externalId": _uid(alert),
        "msg": _description(alert)[:1023],
        "cs5Label": "sources" if sources else None,
        "cs5": ",".join(sources),
        "cs6Label": "targets" if targets else None,
        "cs6": ",".join(targets),
        "cn2Label": "rowsOfUnlistedEndpoints" if alert.unlisted else None,
        "cn2": alert.unlisted or None,
    }


def _cef(alert: Alert) -> str:
    (source, source_mac, source_port), (target, target_mac, target_port) = _ends(alert.context)
    own_time = None if alert.dated else alert.context.get("time")
    texts = {
        {4: "src", 6: "c6a2", 0: "shost"}[_ip_version(source)]: source,
        "smac": source_mac,
        "spt": source_port,
        {4: "dst", 6: "c6a3", 0: "dhost"}[_ip_version(target)]: target,
        "dmac": target_mac,
        "dpt": target_port,
        "proto": _protocol(alert)[:31],
        "cat": alert.kind,
        "cs1Label": "topColumns",
        "cs1": ",".join(alert.columns),
        "cs2Label": "recordId" if "id" in alert.context else None,
        "cs2": alert.context.get("id"),
        "cs3Label": "ports" if alert.ports else None,
        "cs3": ",".join(alert.ports),
        "cs4Label": "recordTime" if own_time else None,
        "cs4": own_time,
        **(_cef_incident(alert) if alert.reasons else {}),
        **_cef_capture(alert),
    }
    extension = " ".join(
        [
            f"{key}={str(value).translate(_CEF_VALUE)}"
            for key, value in texts.items()
            if value not in (None, "")
        ]
    )
    return (
        f"CEF:0|GridIDS|GridIDS|{__version__}|{alert.kind.translate(_CEF_HEADER)}|"
        f"{_title(alert).translate(_CEF_HEADER)}|"
        f"{8 if _is_known_attack(alert) else 5}|rt={alert.first * 1000:.0f} "
        f"end={alert.last * 1000:.0f} cnt={alert.count} "
        f"cfp1Label=confidence cfp1={alert.confidence:.3f} cfp2Label=novelty "
        f"cfp2={alert.novelty:.3f} cn1Label=row cn1={alert.row} {extension}\n"
    )


def _json_lines(record: Callable[[Alert], object]) -> Callable[[Sequence[Alert]], bytes]:
    return lambda alerts: _json.encode_lines(map(record, alerts))


ALERT_FORMATS: dict[str, Callable[[Sequence[Alert]], bytes]] = {
    "ocsf": _json_lines(_ocsf),
    "eve": _json_lines(_eve),
    "cef": lambda alerts: "".join(map(_cef, alerts)).encode(),
}


def csv_text(text: str) -> str:
    """One CSV cell that a spreadsheet will not take for a formula."""
    if len(text) > 1 and text.lstrip()[:1] in "=+-@":
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',;"\t\r\n') else text


def score_lines(verdicts: Verdicts, classes: Sequence[str], rows: Array) -> bytes:
    """One line for each number in `rows`. Of a frame's messages, the worst speaks for all."""
    chosen: Array | slice = slice(None)
    if (repeats := np.diff(rows, append=-1) == 0).any():
        chosen = np.lexsort((verdicts.novelty, verdicts.alerts, verdicts.unreadable, rows))[
            ~repeats
        ]
    written = np.array(list(map(csv_text, classes)), object)[verdicts.classes]
    columns = rows, verdicts.alerts, written, verdicts.confidence, verdicts.novelty
    lines = zip(*(column[chosen].tolist() for column in columns), strict=True)
    return "".join(["%d,%d,%s,%.4f,%.4f\n" % line for line in lines]).encode()  # noqa: UP031
