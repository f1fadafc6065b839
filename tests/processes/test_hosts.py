"""Awkward hosts, and who may talk to a job."""

import os
import socket
import stat
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
from cryptography import x509

import newt_yarn as newt
from newt_yarn.protocol import PEER_NAME, credentials, tls
from newt_yarn.protocol.tls import grpc
from newt_yarn.storage.jobdir import THREAD_VARIABLES
from tests.faults import assert_undisturbed, held
from tests.programs import Walk
from tests.support import kill_all, newt_json, own_processes


@pytest.fixture
def proxy(monkeypatch):
    """A proxy that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        for name in ("http_proxy", "https_proxy", "grpc_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.getsockname()[1]}")
        monkeypatch.delenv("no_proxy", raising=False)
        server.setblocking(False)
        yield server


def test_proxies_are_ignored(proxy):
    assert_undisturbed(newt.run(Walk()), recoveries=0)
    with pytest.raises(BlockingIOError):
        proxy.accept()


def test_certificates_name_no_host_and_allow_for_a_slow_clock():
    certificate = x509.load_pem_x509_certificate(credentials.generate()[1])
    assert certificate.subject.rfc4514_string().startswith(f"CN={PEER_NAME},")
    assert certificate.not_valid_before_utc < datetime.now(UTC) - timedelta(days=1)


class CountsThreads(newt.Program):
    @newt.step
    def start(self, comm):
        import pyarrow

        return newt.done((os.environ["OPENBLAS_NUM_THREADS"], pyarrow.cpu_count()))


@pytest.mark.parametrize(
    ("own", "cores", "expected"),
    [
        ({}, 1, ("1", 1)),
        ({}, 3, ("3", 3)),
        ({"OMP_NUM_THREADS": "5"}, 1, ("5", 5)),
        ({"OPENBLAS_NUM_THREADS": "2"}, 1, ("2", 1)),
    ],
)
def test_threads_match_the_grant_unless_the_user_has_set_them(monkeypatch, own, cores, expected):
    for name in THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    assert newt.run(CountsThreads(), ranks=1, cores=cores).values == [expected]


def listeners():
    connections = [one for process in own_processes() for one in process.net_connections("tcp")]
    return [one.laddr for one in connections if one.status == psutil.CONN_LISTEN]


def test_a_local_job_listens_on_loopback_alone(tmp_path, transport):
    handle = held(tmp_path, transport=transport)
    assert {address.ip.removeprefix("::ffff:") for address in listeners()} == {"127.0.0.1"}
    handle.cancel()


def test_every_listener_refuses_a_peer_without_this_jobs_key(tmp_path):
    handle = held(tmp_path)
    pem = Path(handle.job_dir, "credentials.pem").read_bytes()
    certificate = pem[pem.index(b"-----BEGIN CERT") :]
    strangers = [
        grpc.ssl_channel_credentials(certificate),
        grpc.ssl_channel_credentials(certificate, *credentials.generate()),
    ]

    def answer(port, offered):
        address, options = f"127.0.0.1:{port}", tls.channel_options(10)
        channel = grpc.secure_channel(address, offered, options) if offered else grpc.insecure_channel(address, options)
        with channel, pytest.raises(grpc.RpcError) as refused:
            channel.unary_unary("/newt.Nothing/Here")(b"", timeout=10)
        return refused.value.code()

    ports = [address.port for address in listeners()]
    assert len(ports) >= 3
    for port in ports:
        assert answer(port, tls.Credentials(pem).for_channel()) == grpc.StatusCode.UNIMPLEMENTED
        assert {answer(port, offered) for offered in (None, *strangers)} == {grpc.StatusCode.UNAVAILABLE}
    handle.cancel()


def test_the_key_is_in_one_private_file_and_nowhere_else(tmp_path):
    job_dir = tmp_path / "job"
    job_dir.mkdir(mode=0o777)
    handle = held(tmp_path, job_dir=job_dir)
    secret = (job_dir / "credentials.pem").read_text().splitlines()[2]
    assert secret not in str([(process.cmdline(), process.environ()) for process in own_processes()])
    assert secret not in str(newt_json("status", job_dir))
    handle.cancel()
    holders = [path for path in job_dir.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
    assert holders == [job_dir / "credentials.pem"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (job_dir, *holders)] == [0o700, 0o600]


def test_a_killed_mpi_world_leaves_no_shared_memory(tmp_path):
    held(tmp_path, transport="mpi")
    mapped = {one.path for process in own_processes() for one in process.memory_maps() if "/dev/shm/" in one.path}
    kill_all(own_processes())
    assert mapped
    assert not [path for path in mapped if os.path.exists(path)]
