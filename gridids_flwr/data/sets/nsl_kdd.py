"""NSL-KDD: its public schema, its five classes, and its files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gridids_flwr.data.encoding.encoder import Category, Encoder, Number
from gridids_flwr.data.reading import label_column, whole_file
from gridids_flwr.data.reading.block import naming
from gridids_flwr.data.reading.cells import Kind
from gridids_flwr.data.reading.reader import Expected
from gridids_flwr.data.reading.records import Records, require
from gridids_flwr.errors import InputError

TRAIN, TEST = "KDDTrain+.txt", "KDDTest+.txt"
ATTACK_TYPE = "attack"
_OFFICIAL_ROWS = {TRAIN: 125_973, TEST: 22_544}

FEATURES = """duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot
num_failed_logins logged_in num_compromised root_shell su_attempted num_root num_file_creations
num_shells num_access_files num_outbound_cmds is_host_login is_guest_login count srv_count
serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate diff_srv_rate
srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate dst_host_diff_srv_rate
dst_host_same_src_port_rate dst_host_srv_diff_host_rate dst_host_serror_rate
dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate""".split()
POSITIONAL = (*FEATURES, ATTACK_TYPE, "difficulty")

_WORDS = {
    "protocol_type": "icmp tcp udp",
    "service": """aol auth bgp courier csnet_ns ctf daytime discard domain domain_u echo eco_i ecr_i
    efs exec finger ftp ftp_data gopher harvest hostnames http http_2784 http_443 http_8001 imap4
    irc iso_tsap klogin kshell ldap link login mtp name netbios_dgm netbios_ns netbios_ssn netstat
    nnsp nntp ntp_u other pm_dump pop_2 pop_3 printer private red_i remote_job rje shell smtp
    sql_net ssh sunrpc supdup systat telnet tftp_u tim_i time urh_i urp_i uucp uucp_path vmnet
    whois x11 z39_50""",
    "flag": "oth rej rsto rstos0 rstr s0 s1 s2 s3 sf sh",
}
ATTACK_TYPES = {
    "normal": "",
    "dos": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "probe": "ipsweep mscan nmap portsweep saint satan",
    "r2l": """ftp_write guess_passwd httptunnel imap multihop named phf sendmail snmpgetattack
    snmpguess spy warezclient warezmaster worm xlock xsnoop""",
    "u2r": "buffer_overflow loadmodule perl ps rootkit sqlattack xterm",
}
# The ARFF files say only "anomaly", which is enough to score alerts but is no class.
_CLASS_OF = {"anomaly": "anomaly"} | {
    name: family for family, types in ATTACK_TYPES.items() for name in (family, *types.split())
}


def _number(name: str) -> Number:
    """The column with its fixed public knots, which private runs keep and others replace."""
    if name.endswith("_bytes"):
        knots = np.expm1(np.linspace(0, 14, 41))
    elif name.endswith("count"):
        knots = np.expm1(np.linspace(0, np.log(256 if "host" in name else 512), 11))
    elif name.endswith("_rate"):
        knots = np.array([0, 0.02, 0.1, 0.3, 0.6, 0.9, 1])
    elif name in ("duration", "hot"):
        knots = np.expm1(np.linspace(0, 10 if name == "duration" else 3.5, 9))
    elif name.startswith("num_") and name != "num_outbound_cmds":
        knots = np.array([0, 1, 5.0])
    else:
        knots = np.array([0, 1.0])
    return Number(name, len(knots) - 1, tuple(knots.round(4).tolist()))


SCHEMA = Encoder(
    numbers=tuple(_number(name) for name in FEATURES if name not in _WORDS),
    categories=tuple(Category(name, tuple(words.split())) for name, words in _WORDS.items()),
    classes=tuple(ATTACK_TYPES),
    normal=("normal",),
    positional=POSITIONAL,
)


def read(path: Path) -> Records:
    file = whole_file.read(path, Expected(positional=POSITIONAL, rows_alone=True), _WORDS)
    table = file.table
    label = next(filter(label_column.named_as_label, table.column_names), ATTACK_TYPE)
    with naming(path):
        require(table, [*FEATURES, label])
        if len(table) < _OFFICIAL_ROWS.get(path.name, 0):
            raise InputError(
                f"cut off at {len(table):,} of its {_OFFICIAL_ROWS[path.name]:,} rows; "
                "fetch it again, or give a deliberate subset another name"
            )
        for number in SCHEMA.numbers:
            whole_file.refuse_non_numbers(file, number.name, Kind.QUALITY)
        labels = whole_file.relabel(file, label, _CLASS_OF)
    renamed = replace(file, table=table.rename_columns({label: ATTACK_TYPE}))
    return whole_file.of_named_set(path, renamed, labels)
