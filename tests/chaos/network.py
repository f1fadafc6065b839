"""Containers with addresses of their own, and silent partitions between them. It needs root, iproute2 and nftables.

A namespace of the test's making holds a mini-cluster on its loopback, and a bridge. The job's `environment` is a
wrapper that moves each container into a further namespace on that bridge, from which loopback leads to the cluster.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.faults import assert_undisturbed, held
from tests.support import container_of, until
from tests.yarn.conftest import running_cluster

HOSTS = 12
PREFIX = "NEWT_TEST_NAMESPACE"

WRAPPER = """#!/bin/sh
host=$(flock {folder}/next sh -c 'echo >> {folder}/next; wc -l < {folder}/next')
host=$(( (host - 1) % {hosts} + 1 ))
export UCX_TLS=tcp,self  # or MPI would find that the hosts share memory, and never use the network
NM_HOST=10.77.0.$host exec ip netns exec {prefix}-$host {python} "$@"
"""


def ip(namespace, command):
    subprocess.run(["ip", "netns", "exec", namespace, "sh", "-ec", command], check=True)


def partitions():
    """Containers in network namespaces, with silent partitions."""
    prefix = f"newt{os.getpid()}"
    with ExitStack() as stack:
        for name in (prefix, *(f"{prefix}-{host}" for host in range(1, HOSTS + 1))):
            subprocess.run(["ip", "netns", "add", name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
        localnet = "echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet"
        ip(prefix, f"ip link set lo up; ip link add hub up type bridge; ip addr add 10.77.0.254/24 dev hub; {localnet}")
        for host in range(1, HOSTS + 1):
            ip(prefix, f"ip link add to{host} up master hub type veth peer name eth0 netns {prefix}-{host}")
            address = (
                f"ip link set lo up; ip addr flush dev lo; ip link set eth0 up; ip addr add 10.77.0.{host}/24 dev eth0"
            )
            ip(f"{prefix}-{host}", f"{address}; {localnet}; ip route add 127.0.0.0/8 via 10.77.0.254")
        inside = ["ip", "netns", "exec", prefix, sys.executable, "-m", "tests.chaos.network"]
        subprocess.run(inside, env=os.environ | {PREFIX: prefix}, check=True)


@contextmanager
def cut(one, others):
    """Drops, with no answer, all that passes between a host and some others."""
    namespace, listed = f"{os.environ[PREFIX]}-{one.rpartition('.')[2]}", ", ".join(others)
    chains = [
        f"chain {hook} {{ type filter hook {hook} priority 0; ip {side} {{ {listed} }} drop; }}"
        for hook, side in (("input", "saddr"), ("output", "daddr"))
    ]
    ip(namespace, f"nft 'table ip cut {{ {'; '.join(chains)}; }}'")
    try:
        yield
    finally:
        ip(namespace, "nft delete table ip cut")


def address_of(container):
    return container["host"].partition(":")[0]


def scenarios(yarn, folder):
    wrapper = folder / "python"
    wrapper.write_text(WRAPPER.format(folder=folder, hosts=HOSTS, prefix=os.environ[PREFIX], python=sys.executable))
    wrapper.chmod(0o755)
    for transport, victim in (("grpc", "ranks"), ("mpi", "ranks"), ("grpc", "master")):
        (gate := folder / f"{transport}-{victim}").mkdir()
        handle = held(gate, on=yarn.on, environment=wrapper, transport=transport, spares=0)
        ranks = [address_of(container_of(handle, rank)) for rank in range(2)]
        master = handle.clouds[0].place.master(1)[1].address.partition(":")[0]
        assert len({master, *ranks}) == 3
        with cut(master, ranks) if victim == "master" else cut(ranks[0], ranks[1:]):
            if victim == "ranks":
                (gate / "open").touch()
            until(lambda handle=handle: handle.status()["state"] != "running", "the job to end despite the cut", 240)
        result = handle.result()
        assert result.report["recoveries"] >= 1
        assert_undisturbed(result, result.report["recoveries"])
        print(f"{transport}, {victim} cut off for good: the same bits, in {result.report['seconds']['compute']:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, contextmanager(running_cluster)(Path(name, "cluster"), nodes=1) as yarn:
        scenarios(yarn, Path(name))
        yarn.assert_idle()
