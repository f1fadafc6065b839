"""Clouds that know each other by other addresses than their own."""

from contextlib import ExitStack, closing

from msgspec.structs import replace

from newt_yarn.clusters import config
from newt_yarn.doctor import trials
from tests.links import Proxy
from tests.support import until


def test_the_doctor_reaches_a_cloud_at_its_advertised_address(three_clouds, monkeypatch):
    monkeypatch.setattr(trials, "_LINKS_PATIENCE_S", 120)
    first, *others = config.load(three_clouds.on)
    first = replace(first, ports="19500-19515", advertise={"127.0.0.1": "127.0.0.2"})
    with ExitStack() as stack:
        forwarded = [
            stack.enter_context(closing(Proxy(f"127.0.0.1:{port}", 0, at=("127.0.0.2", port))))
            for port in range(19500, 19516)
        ]
        assert trials.links([first, *others]) == "each of the 3 clouds reaches every other"
    assert sum(proxy.connections for proxy in forwarded) >= 2
    until(lambda: not any(map(three_clouds.applications, range(3))), "the applications to end")
