"""A cluster as operators run them: Kerberos, two NameNodes, a labelled node, and queues that preempt."""

import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
import yaml

import newt_yarn as newt
from newt_yarn.clusters import config, minicluster, skein_driver
from newt_yarn.clusters.minicluster import realm
from newt_yarn.clusters.skein_support import skein
from newt_yarn.storage import documents, frozen, hadoop_conf, hdfs_client, kerberos, locate, reach
from newt_yarn.storage.jobdir import JobDir, Launched
from tests.browser import chromium
from tests.faults import assert_undisturbed, held
from tests.jobs import read_text
from tests.programs import Walk
from tests.support import NEWT, ROOT, newt_json, status_when, until
from tests.yarn.conftest import running_cluster, stock_skein

pytestmark = pytest.mark.timeout(600)

QUEUES = "yarn.scheduler.capacity.root"
PREEMPTION = "yarn.resourcemanager.monitor.capacity.preemption"
SETTINGS = {
    "yarn.admin.acl": "hadoop,olga",
    "yarn.node-labels.enabled": "true",
    f"{QUEUES}.accessible-node-labels.fast.capacity": "100",
    f"{QUEUES}.default.accessible-node-labels.fast.capacity": "90",
    f"{QUEUES}.default.default-node-label-expression": "fast",
    f"{QUEUES}.small.accessible-node-labels.fast.capacity": "10",
    f"{QUEUES}.small.user-limit-factor": "10",
    "yarn.resourcemanager.scheduler.monitor.enable": "true",
    f"{PREEMPTION}.monitoring_interval": "500",
    f"{PREEMPTION}.max_wait_before_kill": "500",
    f"{PREEMPTION}.total_preemption_per_round": "1",
    f"{PREEMPTION}.natural_termination_factor": "1",
}


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    """Its one node runs only what asks for the label "fast", as the queue "default" does."""
    try:
        for tool in (*realm.TOOLS, "klist"):
            realm.find_tool(tool)
    except newt.ClusterError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    root = tmp_path_factory.mktemp("secure")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KRB5_CONFIG", str(root / "kerberos/krb5.conf"))
        for cluster in running_cluster(root, nodes=1, kerberos=True, ha=True, settings=SETTINGS):
            try:
                minicluster.as_superuser(root, "yarn", "rmadmin", "-addToClusterNodeLabels", "fast(exclusive=true)")
                minicluster.as_superuser(root, "yarn", "rmadmin", "-replaceLabelsOnNode", "localhost=fast")
            except BaseException:
                minicluster.down(root)
                raise
            yield cluster


@pytest.fixture
def secure(_cluster, isolated, tmp_path, monkeypatch):
    """The test starts without a ticket."""
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{tmp_path}/no-ticket")
    yield _cluster
    _cluster.assert_idle()


def clusters_file(secure, folder, **fields):
    (entry,) = yaml.safe_load(Path(secure.on).read_text())["clusters"]
    (folder / "clusters.yaml").write_text(yaml.safe_dump({"clusters": [entry | {"node_label": "fast"} | fields]}))
    return str(folder / "clusters.yaml")


def doctor(on, status):
    report = newt_json("doctor", "--on", on, status=status)
    assert report["ok"] == (status == 0)
    return {check["check"]: f"{check['state']}: {check['detail']}" for check in report["checks"]}


def test_the_doctor_passes_a_keytab_and_the_jar_for_arm(secure, tmp_path):
    found = doctor(clusters_file(secure, tmp_path, arm=True), status=0)
    assert all(said.startswith("ok: ") for said in found.values())
    assert "newt@NEWT.TEST, by keytab" in found["credentials"]
    assert "MPICH" in found["mpi"]
    assert not [name for name in locate("hdfs:///user/newt/.newt/jobs", secure.confs[0]).list() if "doctor" in name]


def test_the_doctor_says_what_to_change(secure, tmp_path):
    found = doctor(clusters_file(secure, tmp_path, principal=None, keytab=None), status=1)
    assert "there is no ticket; run `kinit`" in found["credentials"]
    assert found["python"].startswith("skipped")
    found = doctor(clusters_file(secure, tmp_path, principal="other@NEWT.TEST"), status=1)
    assert "other@NEWT.TEST cannot log in" in found["credentials"]

    # This principal has no home, and is no superuser.
    web = {"principal": realm.WEB_PRINCIPAL, "keytab": str(secure.root / "kerberos/daemons.keytab")}
    found = doctor(clusters_file(secure, tmp_path, node_label="slow", **web), status=1)
    assert "Have an administrator make /user/HTTP" in found["hdfs"]
    assert "the labels for `node_label` are: fast" in found["queue"]


@pytest.fixture
def browser(secure):
    with chromium() as started:
        yield started


def test_the_operators_guide_leads_to_the_job_page_and_a_verified_result(secure, browser, tmp_path):
    """The commands are the guide's. Workers wait while there is a file `hold`, so that the job outlasts the visit."""
    commands = re.search(r"## A first job.*?```sh\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.DOTALL)[1]
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/text").write_text("to be or not to be\n")
    (python := tmp_path / "python").write_text(
        f"""#!/bin/sh
        case "$*" in *newt_yarn.container*) while [ -e {tmp_path}/hold ]; do sleep 0.1; done; esac
        exec {sys.executable} "$@"
        """
    )
    python.chmod(0o755)
    shell = f"""
        . {secure.root}/env.sh
        NEWT_ENVIRONMENT={python}
        newt() {{ {shlex.join(NEWT)} "$@"; }}
        skein() {{ {shlex.join(map(str, stock_skein()))} "$@"; }}
    """

    def run(command):
        ended = subprocess.run(["bash", "-ec", shell + command], cwd=tmp_path, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout + ended.stderr

    def visit():
        (link,) = [application["trackingUrl"] for application in until(is_published, "the page's address")]
        page = browser.new_page()
        page.goto(link)
        page.get_by_text("Service Pages").click()
        page.get_by_text("Job page").click()
        assert page.locator("h1").inner_text() == "WordCount"
        for user, status in (("olga", 200), ("bob", 403)):
            assert browser.new_page().goto(f"{link}pages/job?user.name={user}").status == status
        return f"job page: {link}pages/job"

    def is_published():
        return "job page: " in run("newt status first --on yarn") and secure.applications()

    said = {}
    for command in commands.splitlines():
        name = command.partition("newt ")[2].split()[:1] or ["submit"]
        said[name[0]] = run(command)
        if name == ["spec"]:
            assert run("newt status first --on yarn").startswith("staged: ")
            (tmp_path / "hold").touch()
        elif name == ["submit"]:
            try:
                assert (address := visit()) in run("newt status first --on yarn")
            finally:
                (tmp_path / "hold").unlink()
    assert "failed" not in said["doctor"]
    assert address in said["attach"]
    assert f"{tmp_path}/counts matches the certificates" in said["verify"]
    assert read_text(tmp_path / "counts") == {"to": 2, "be": 2, "or": 1, "not": 1}
    assert "finished" in (tmp_path / "first.html").read_text()
    until(lambda: not secure.applications(), "the application to end")


def test_hadoops_commands_get_the_keytabs_login(secure):
    config.load(secure.on)
    with kerberos.for_hadoop_commands(secure.confs[0]) as login:
        listed = subprocess.check_output([secure.root / "cloud0/bin/yarn", "node", "-list"], env=os.environ | login)
    assert b"Total Nodes:1" in listed
    assert not Path(login["KRB5CCNAME"].removeprefix("FILE:")).exists()


def test_a_job_on_a_ticket_keeps_to_its_queue_and_ports_and_survives_preemption(secure, tmp_path, monkeypatch):
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{secure.root}/kerberos/user.ticket")
    fields = {"queue": "small", "ports": "19000-19499", "network": "127.0.0.0/8", "principal": None, "keytab": None}
    on = clusters_file(secure, tmp_path, **fields)
    # A NameNode named by its host, as without HA: its token is filed under its IP address.
    namenode = hadoop_conf.settings(secure.confs[0])["dfs.namenode.rpc-address.cloud0.namenode0"]
    handle = held(
        tmp_path, on=on, job_dir=f"hdfs://{namenode}/user/newt/by-host", memory="6 GiB", spares=0, held_attempts=2
    )

    (application,) = secure.applications()
    assert (application["user"], application["queue"].removeprefix("root.")) == ("newt", "small")
    status = handle.status()
    pids = [status["master"]["pid"], *(container["rank_pid"] for container in status["containers"])]
    for pid in pids:
        ports = [one.laddr.port for one in psutil.Process(pid).net_connections() if one.status == "LISTEN"]
        assert any(19000 <= port <= 19499 for port in ports)  # the master's page has another, on loopback

    rival = skein.Master(resources=skein.Resources("8 GiB", 1), script="true")
    with closing(skein_driver.start(config.load(on)[0])) as driver:
        driver.submit(skein.ApplicationSpec(master=rival, queue="default", node_label="fast"))
    until(lambda: any(one["numNonAMContainerPreempted"] for one in secure.applications()), "preemption", seconds=120)
    # The master quotes YARN's words only for a loss that it has left off the job's retries.
    until(lambda: re.search(r"was lost: .*preempted", handle.logs()), "the master to learn the cause")
    (tmp_path / "open").touch()
    assert_undisturbed(handle.result(), recoveries=1)
    until(lambda: not secure.applications(), "the rival to end")


def test_an_open_connection_to_a_frozen_namenode_is_given_up(secure, monkeypatch):
    monkeypatch.setattr(reach, "_PATIENCE_S", 1.0)
    monkeypatch.setattr(frozen, "_DEFAULT_TIMEOUT_S", 1.0)
    monkeypatch.setattr(frozen, "_watched", set())
    hdfs_client.connect.cache_clear()
    (file := locate("hdfs:///user/newt/thawed", config.load(secure.on)[0].hadoop_conf)).create([b"read"])
    assert minicluster.fail_over(secure.root) == "cloud0/namenode1"
    connected, stopped = file._hdfs, minicluster.daemons(secure.root)["cloud0/namenode0"]
    stopped.suspend()
    try:
        with ThreadPoolExecutor(1) as pool:
            try:
                assert pool.submit(file.read).result(timeout=90) == b"read"
                assert file._hdfs is not connected
            finally:
                stopped.resume()
    finally:
        assert minicluster.fail_over(secure.root) == "cloud0/namenode0"


class Paced(Walk):
    def disturb(self, comm):
        while comm.superstep in (4, 16) and not Path(self.gate, f"pass-{comm.superstep}").exists():
            time.sleep(0.05)


def set_token_lifetime(conf, seconds):
    site = conf / "hdfs-site.xml"
    name = "dfs.namenode.delegation.token.max-lifetime"
    entry = f"<property><name>{name}</name><value>{seconds * 1000}</value></property>"
    draft = site.with_suffix(".draft")
    draft.write_text(site.read_text().replace("</configuration>", f"{entry}</configuration>"))
    draft.replace(site)


def test_a_job_outlives_its_first_token_and_the_active_namenode(secure, tmp_path):
    """Only namenode1 gives short-lived tokens, so that a slow machine cannot be starved by one expiry after another.

    It leaves namenode0 dead, and so comes last.
    """
    lifetime_s, ignored_s = 85, 60  # hdfs-native does not use a token in its last minute
    root, conf = secure.root, Path(secure.confs[0])
    set_token_lifetime(root / "cloud0/namenode1/conf", lifetime_s)
    set_token_lifetime(conf, lifetime_s)
    minicluster.daemons(root)["cloud0/namenode1"].kill()
    minicluster.start_daemon(root, "cloud0/namenode1")
    assert minicluster.fail_over(root) == "cloud0/namenode1"

    on = clusters_file(secure, tmp_path)
    handle = newt.submit(Paced(gate=tmp_path), on=on, checkpoint_every=1, spares=0)
    useless_at = time.time() + lifetime_s - ignored_s
    onlooker, place = newt.attach(handle.job_dir, on=on), JobDir(locate(handle.job_dir, str(conf)))

    def has_lasting_tokens():
        launched = place.launched_file(place.last_launch_number())
        return launched.exists() and documents.read(launched, Launched).renew_at > time.time() + 3600

    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(handle.result)
        try:
            assert minicluster.fail_over(root) == "cloud0/namenode0"
            set_token_lifetime(conf, 24 * 3600)
            until(has_lasting_tokens, "the next launch", seconds=120)
            until(lambda: time.time() > useless_at, "the first token to run out")

            (tmp_path / "pass-4").touch()
            status_when(onlooker, lambda status: (status["checkpoint_superstep"] or 0) >= 5, "checkpoints", seconds=180)
            assert_no_keytab(secure, place)
            minicluster.daemons(root)["cloud0/namenode0"].kill()
            assert minicluster.fail_over(root) == "cloud0/namenode1"
            (tmp_path / "pass-16").touch()
            result = following.result(timeout=240)
        except BaseException:
            onlooker.cancel()
            raise
    assert place.last_launch_number() > 1
    assert_undisturbed(result, recoveries=result.report["recoveries"])


def assert_no_keytab(secure, place):
    told = [place.launch_file(place.last_launch_number()).read().decode(), (place / "job.json").read().decode()]
    for process in secure.containers():
        with suppress(psutil.Error):
            told += process.environ().values()
    told += [name for _, _, names in os.walk(secure.root / "cloud0/nodemanager0") for name in names]
    assert not [text for text in told if ".keytab" in text]
