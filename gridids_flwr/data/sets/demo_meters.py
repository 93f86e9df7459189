"""Synthetic AMI traffic in NSL-KDD's columns. No row here was ever observed."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gridids_flwr.arrays import Array, Random
from gridids_flwr.data.reading.records import Records
from gridids_flwr.data.sets import nsl_kdd


@dataclass(frozen=True)
class Traffic:
    """One kind of connection, by its typical values."""

    label: str
    share: float
    protocol: str
    services: str
    sent: float
    received: float
    seconds: float = 0.2
    connections: float = 4  # to the same host in two seconds
    unanswered: float = 0.01
    refused: float = 0.01
    scatter: float = 0.05  # across services
    privileged: float = 0.01
    failed_logins: float = 0.01


_TRAFFIC = (
    Traffic("normal", 0.30, "tcp", "http http_443", 240, 900),  # meter readings
    Traffic("normal", 0.12, "udp", "ntp_u domain_u private", 48, 60, seconds=0, connections=9),
    Traffic("normal", 0.06, "tcp", "ftp_data ftp", 300, 40_000, seconds=20),  # firmware
    Traffic("normal", 0.05, "tcp", "ssh telnet", 900, 3000, 60, privileged=0.4, failed_logins=0.2),
    Traffic(
        "normal", 0.05, "tcp", "http private", 150, 200, connections=40, unanswered=0.3
    ),  # after an outage
    Traffic("normal", 0.02, "icmp", "eco_i ecr_i", 30, 0, seconds=0, scatter=0.2),
    Traffic("dos", 0.16, "tcp", "http private http_443", 20, 5, 0, connections=150, unanswered=0.8),
    Traffic("dos", 0.06, "icmp", "ecr_i", 900, 0, seconds=0, connections=200),
    Traffic("dos", 0.03, "tcp", "http", 400, 300, seconds=8, connections=25),  # slow requests
    Traffic(
        "probe", 0.07, "tcp", "private other telnet ftp", 5, 2, 0, 20, refused=0.6, scatter=0.6
    ),
    Traffic("probe", 0.03, "icmp", "eco_i", 12, 0, seconds=0, connections=2, scatter=0.5),
    Traffic("r2l", 0.025, "tcp", "ssh telnet ftp", 200, 400, seconds=4, failed_logins=1.5),
    Traffic(
        "r2l", 0.015, "tcp", "ftp_data", 20_000, 100, seconds=15, privileged=0.5
    ),  # rogue firmware
    Traffic("u2r", 0.01, "tcp", "ssh telnet", 2000, 6000, seconds=120, privileged=3),
)


def generate(count: int, random: Random) -> Records:
    kinds = random.choice(len(_TRAFFIC), count, p=[traffic.share for traffic in _TRAFFIC])

    def typical(name: str) -> Array:
        return np.array([getattr(traffic, name) for traffic in _TRAFFIC])[kinds]

    def amount(name: str) -> Array:
        return np.floor(typical(name) * random.lognormal(0, 1.3, count))

    def rate(around: Array) -> Array:
        return np.clip(around + random.normal(0, 0.3, count), 0, 1).round(2)

    def words(choices: list[str], positions: Array) -> pa.Array:
        return pa.array(choices).take(positions)

    offered = [traffic.services.split() for traffic in _TRAFFIC]
    services = [choices[i % len(choices)] for choices in offered for i in range(12)]
    protocols = [traffic.protocol for traffic in _TRAFFIC]
    unanswered, refused = (
        random.random(count) < typical(name) for name in ("unanswered", "refused")
    )
    connections = np.minimum(amount("connections") + 1, 511)
    hot = random.poisson(typical("privileged"))
    columns = {
        "duration": amount("seconds"),
        "protocol_type": words(protocols, kinds),
        "service": words(services, kinds * 12 + random.integers(12, size=count)),
        "flag": words(["SF", "S0", "REJ"], np.where(refused, 2, unanswered)),
        "src_bytes": amount("sent"),
        "dst_bytes": amount("received") * ~(unanswered | refused),
        "hot": hot,
        "num_failed_logins": random.poisson(typical("failed_logins")),
        "logged_in": np.equal(protocols, "tcp")[kinds] & ~(unanswered | refused),
        "root_shell": random.binomial(hot, 0.25) > 0,
        "num_file_creations": random.binomial(hot, 0.4),
        "count": connections,
        "srv_count": np.ceil(connections * rate(1 - typical("scatter"))),
        "dst_host_count": np.minimum(amount("connections") * 5 + 1, 255),
        "dst_host_srv_count": np.ceil(255 * rate(0.8 - typical("scatter"))),
    }
    for name in nsl_kdd.FEATURES:
        if name.endswith("_rate"):
            errors = {"serror": "unanswered", "rerror": "refused"}
            cause = errors.get(name.split("_")[-2], "scatter")
            columns[name] = rate(1 - typical(cause) if "same" in name else typical(cause))
    zeros = np.zeros(count, np.float32)
    ordered = {name: columns.get(name, zeros) for name in nsl_kdd.FEATURES}
    table = pa.table(
        {
            n: c.astype(np.float32, copy=False) if isinstance(c, np.ndarray) else c
            for n, c in ordered.items()
        }
    )
    return Records(table, words([traffic.label for traffic in _TRAFFIC], kinds))
