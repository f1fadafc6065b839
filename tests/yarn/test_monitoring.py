"""The live page behind YARN's proxy, and a job's housekeeping on HDFS."""

import getpass
import http.cookiejar
import socket
import sys
import urllib.error
import urllib.request
from contextlib import suppress

import psutil

import newt_yarn as newt
from newt_yarn.storage import locate
from tests.faults import assert_undisturbed, held
from tests.support import newt as command
from tests.support import newt_json, until


def visit(url, user=None):
    """The status and the text. Without Kerberos, YARN takes a visitor's word for who they are."""
    cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
    try:
        with opener.open(url + (f"?user.name={user}" if user else ""), timeout=90) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""


def test_a_job_from_a_failed_container_through_its_live_page_to_clean(yarn, gate, tmp_path):
    (python := tmp_path / "python").write_text(
        f"""#!/bin/sh
        case "$*" in *newt_yarn.container*)
            mkdir {tmp_path}/once 2>/dev/null && echo 'libpython: cannot open' >&2 && exit 127
        esac
        exec {sys.executable} "$@"
        """
    )
    python.chmod(0o755)
    (data := tmp_path / "data.txt").write_text("uploaded")
    options = {"ranks": 1, "spares": 0, "input": data, "files": data, "viewers": "ann", "name": "watched"}
    handle, owner = held(gate, held_attempts=2, on=yarn.on, environment=python, **options), getpass.getuser()
    try:
        (link,) = [application["trackingUrl"] for application in yarn.applications()]
        until(lambda: "pages/job" in visit(link, owner)[1], "the link to the page")
        assert f"job page: {link}pages/job" in until(
            lambda: "job page" in (log := handle.logs()) and log, "its address"
        )
        for user in (owner, None, "ann"):
            assert "<h1>watched</h1>" in visit(f"{link}pages/job", user)[1]
        until(lambda: 'newt_checkpoints_total{job_name="watched"} 2' in visit(f"{link}pages/metrics", "ann")[1], "two")
        assert {visit(f"{link}pages/{one}", "bob")[0] for one in ("job", "metrics")} == {403}

        master = psutil.Process(handle.status()["master"]["pid"])
        listeners = [one.laddr for one in master.net_connections() if one.status == "LISTEN"]
        assert len(listeners) == 2
        for listener in listeners:
            with socket.create_connection(listener, timeout=90) as stranger, suppress(ConnectionError):
                stranger.sendall(b"GET /job HTTP/1.0\r\n\r\n")
                assert b"HTTP" not in stranger.recv(100)
        assert "it is running" in command("clean", handle.job_dir, "--on", yarn.on, "--delete", "ended", "--yes").stdout
        assert "] libpython: cannot open" in command("logs", handle.job_dir, "--on", yarn.on).stdout

        master.kill()
        until(lambda: "a new master has taken over" in visit(f"{link}pages/job", owner)[1], "the new master's page")
        assert "failed before it joined" in visit(f"{link}pages/job", owner)[1]
    finally:
        (gate / "open").touch()
        handle.result(quiet=True)

    place = locate(handle.job_dir, yarn.confs[0])
    assert not {"inputs", "files", "initial.state"} & set(place.list())
    assert_undisturbed(newt.attach(handle.job_dir, on=yarn.on).result(quiet=True), recoveries=1)
    until(lambda: "] libpython: cannot open" in command("logs", handle.job_dir, "--on", yarn.on).stdout, "YARN's logs")
    assert {job["job_dir"]: job["state"] for job in newt_json("list", "--on", yarn.on)}[handle.job_dir] == "finished"
    command("clean", handle.job_dir, "--on", yarn.on, "--delete", "finished", "--yes")
    assert not place.exists()
