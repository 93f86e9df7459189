"""Alerts to a rotated file, and to a real rsyslog on loopback."""

import shutil
import subprocess
from contextlib import contextmanager
from unittest import mock

import psutil
import pytest

from gridids_flwr.errors import RunError
from gridids_flwr.sinks import backlog, rotated_file, syslog
from gridids_flwr.sinks.delivery import Delivery
from tests.support import flows, free_ports, wait_for

RSYSLOG = shutil.which("rsyslogd") or shutil.which("rsyslogd", path="/usr/sbin")
needs_rsyslog = pytest.mark.skipif(not RSYSLOG, reason="needs rsyslog and rsyslog-openssl")


class Receiver:
    def __init__(self, folder, transport):
        self.folder, (self.port,), self.transport = folder, free_ports(1), transport
        self.sink = f"{transport}://127.0.0.1:{self.port}"
        listen = f'module(load="im{transport}")'
        if transport == "tls":
            self.sink += f"?ca={certificate(folder / 'own')}"
            files = f'defaultNetstreamDriverCAFile="{folder}/own.pem" '
            files += f'defaultNetstreamDriverCertFile="{folder}/own.pem" '
            files += f'defaultNetstreamDriverKeyFile="{folder}/own.key"'
            driver = 'streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="anon"'
            listen = f'global({files})\nmodule(load="imtcp" {driver})'
        kind = "imudp" if transport == "udp" else "imtcp"
        line = "%protocol-version% %syslogfacility% %app-name% %msg%\\n"
        (folder / "rsyslog.conf").write_text(
            f'global(maxMessageSize="64k" net.enableDNS="off")\n{listen}\n'
            f'input(type="{kind}" address="127.0.0.1" port="{self.port}")\n'
            f'template(name="line" type="string" string="{line}")\n'
            f'if $app-name == "gridids" then '
            f'action(type="omfile" file="{folder}/received" template="line")\n'
        )

    @contextmanager
    def running(self):
        command = [RSYSLOG, "-n", "-f", self.folder / "rsyslog.conf", "-iNONE"]
        with subprocess.Popen(command) as server:
            try:
                wait_for(psutil.Process(server.pid).net_connections, 30)
                yield server
            finally:
                server.kill()

    def alerts(self):
        path = self.folder / "received"
        lines = path.read_text().splitlines() if path.exists() else []
        assert all(line.startswith("1 14 gridids ") for line in lines)
        return [line.removeprefix("1 14 gridids ") for line in lines]


def certificate(stem):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=siem"
    more = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", f"{stem}.key", "-out", f"{stem}.pem"
    subprocess.run([*command.split(), *more], check=True, capture_output=True)
    return f"{stem}.pem"


@needs_rsyslog
@pytest.mark.parametrize(("transport", "kind"), [("udp", "cef"), ("tcp", "eve"), ("tls", "ocsf")])
def test_rsyslog_gets_what_the_file_gets(tmp_path, flow_run, gridids, transport, kind):
    flows(60, seed=7).to_csv(rows := tmp_path / "rows.csv", index=False)
    receiver, model = Receiver(tmp_path, transport), flow_run / "run/model.gridids"
    sinks = "--sink", receiver.sink, "--sink", f"file:{tmp_path}/alerts", "--state", tmp_path
    with receiver.running():
        outcome = gridids("detect", model, rows, "--format", kind, *sinks)
        written = (tmp_path / "alerts").read_text().splitlines()
        assert (outcome.status, outcome.out) == (0, "") and len(written) > 1
        wait_for(lambda: sorted(receiver.alerts()) == sorted(written), 30)


@needs_rsyslog
@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_alerts_wait_while_the_receiver_is_down_and_over_a_restart(
    tmp_path, monkeypatch, transport
):
    monkeypatch.setattr(syslog, "CLOSING_SECONDS", 0.3)
    receiver, notes = Receiver(tmp_path, transport), []
    delivery = Delivery([receiver.sink], tmp_path, "log", notes.append)
    with receiver.running():
        delivery.write(b"one\n")
        wait_for(receiver.alerts, 30)
    delivery.write(b"two\n")  # into a connection that has only just died
    with pytest.raises(RunError, match=r"alerts wait in .* for the next run"):
        delivery.finish()
    assert "alerts wait until it is back" in notes[0]
    monkeypatch.undo()
    delivery = Delivery([receiver.sink], tmp_path, "log", notes.append)
    delivery.write(b"three\n")
    with receiver.running():
        delivery.finish()
        assert list(dict.fromkeys(receiver.alerts())) == ["one", "two", "three"]


@needs_rsyslog
def test_a_receiver_with_another_certificate_gets_nothing(tmp_path):
    receiver, notes = Receiver(tmp_path, "tls"), []
    with receiver.running():
        sink = receiver.sink.replace(f"{tmp_path}/own.pem", certificate(tmp_path / "other"))
        delivery = Delivery([sink], tmp_path, "log", notes.append)
        delivery.write(b"secret\n")
        assert (
            "certificate verify failed" in wait_for(lambda: notes, 30)[0] and not receiver.alerts()
        )
        with mock.patch.object(syslog, "CLOSING_SECONDS", 0), pytest.raises(RunError):
            delivery.finish()


def test_a_full_queue_loses_its_oldest_alerts_and_counts_them(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 10)
    queue = backlog.Backlog(tmp_path / "queue", print)
    queue.add([b"aaaa", b"bbbb"])
    queue.add([b"cccc", b"dddd"])
    queue.close()
    again = backlog.Backlog(tmp_path / "queue", print)
    assert (again.lost, [alert for _, alert in again.after(0)]) == (2, [b"cccc", b"dddd"])
    notes = []
    assert not backlog.Backlog(tmp_path / "queue", notes.append).on_disk and "in memory" in notes[0]


def test_a_file_is_rotated_and_a_full_disk_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(rotated_file, "MAX_BYTES", 12)
    delivery = Delivery([f"file:{tmp_path}/alerts", "file:/dev/full"], tmp_path, "log", print)
    delivery.write(b"100%s\ntwo\nthree\n")
    with pytest.raises(RunError, match="/dev/full: 3 alerts could not be written"):
        delivery.finish()
    assert [(tmp_path / name).read_text() for name in ("alerts.1", "alerts")] == [
        "100%s\ntwo\n",
        "three\n",
    ]


@pytest.mark.parametrize(
    ("sink", "named"),
    [
        ("siem:514", "should read file:PATH"),
        ("tcp://127.0.0.1:99999", "out of range"),
        ("tls://127.0.0.1?ca=absent.pem", "ca=absent.pem is no file"),
        ("file:/absent/alerts", "No such file"),
    ],
)
def test_a_bad_sink_is_refused_by_name(flow_run, refused, sink, named):
    model, rows = flow_run / "run/model.gridids", flow_run / "sites/station0.csv"
    assert named in refused("detect", model, rows, "--sink", sink)
