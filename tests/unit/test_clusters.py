"""The file of clusters, Hadoop's configuration, and what is refused before any cluster is asked."""

import socket
import zipfile
from pathlib import Path

import msgspec
import pytest

from newt_yarn import ClusterError, InputError
from newt_yarn.appmaster.yarn import explain_exit
from newt_yarn.clusters import config, skein_jar
from newt_yarn.clusters.skein_support import skein
from newt_yarn.protocol import tls
from newt_yarn.storage import file_systems, hadoop_conf, kerberos, locate, reach
from tests.support import newt_json


def write_cluster(folder, fields="", **settings):
    entries = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items())
    (folder / "core-site.xml").write_text(f"<configuration>{entries}</configuration>")
    (folder / "clusters.yaml").write_text(f"clusters: [{{name: east, hadoop_conf: ., {fields}}}]")
    return str(folder / "clusters.yaml")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ("ports: 5000-4000", "must rise"),
        ("ports: 1-70000", "must rise"),
        ("network: 10.1.2.3/16", "host bits set"),
        ("advertise: {10.0.0.1: 'a b'}", "advertise"),
        ("principal: ada", "both `principal` and `keytab`"),
        ("principal: ada, keytab: gone", "gone is not a readable file"),
    ],
)
def test_a_wrong_field_is_refused(tmp_path, fields, complaint):
    with pytest.raises(InputError, match=complaint):
        config.load(write_cluster(tmp_path, fields))


def test_a_login_stays_on_the_client_and_names_the_home(tmp_path):
    (tmp_path / "ada.keytab").touch()
    (cluster,) = config.load(write_cluster(tmp_path, "principal: ada/edge@X, keytab: ada.keytab"))
    assert b"ada" not in msgspec.json.encode(msgspec.structs.replace(cluster, hadoop_conf=""))
    assert kerberos.login_for(cluster.hadoop_conf).keytab == str(tmp_path / "ada.keytab")
    assert kerberos.home(cluster.hadoop_conf) == "/user/ada"


def test_the_network_picks_the_address(monkeypatch):
    monkeypatch.setenv("NM_HOST", "127.0.0.5")
    assert tls.own_address(config.Cluster("east", "")) == "127.0.0.5"
    assert tls.own_address(config.Cluster("east", "", network="127.0.0.0/8")) == "127.0.0.1"
    with pytest.raises(ClusterError, match=r"no address in the cluster's `network` 127.9.0.0/16, only .*127.0.0.1"):
        tls.own_address(config.Cluster("east", "", network="127.9.0.0/16"))


def test_daemons_are_found_as_hadoop_finds_them(tmp_path):
    settings = {
        "domain": "example",
        "second": "b.${domain}",
        "dfs.ha.namenodes.main": "one, two",
        "dfs.namenode.rpc-address.main.one": "a:1",
        "dfs.namenode.rpc-address.main.two": "${second}:2",
        "yarn.resourcemanager.ha.enabled": "true",
        "yarn.resourcemanager.ha.rm-ids": "x,y",
        "yarn.resourcemanager.hostname.x": "a",
        "yarn.resourcemanager.address.y": "b:3",
    }
    write_cluster(tmp_path, **settings)
    found = hadoop_conf.settings(str(tmp_path))
    assert hadoop_conf.namenodes(found, "main") == {"one": "a:1", "two": "b.example:2"}
    assert hadoop_conf.namenodes(found, "other") == {"": "other:8020"}
    assert hadoop_conf.resource_managers(found) == ["a:8032", "b:3"]


def test_included_files_and_final_settings_count_as_in_hadoop(tmp_path):
    def write(name, body):
        (tmp_path / name).write_text(
            f'<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{body}</configuration>'
        )

    write("core-site.xml", '<xi:include href="more.xml"/><xi:include href="gone.xml"><xi:fallback/></xi:include>')
    write("more.xml", '<property name="a" value="1" final="true"/><property name="b" value="1"/>')
    write("yarn-site.xml", '<property name="a" value="2"/><property name="b" value=" 2 "/>')
    assert hadoop_conf.settings(str(tmp_path)) == {"a": "1", "b": "2"}
    fallback = '<xi:fallback><property name="a" value="fallback"/></xi:fallback>'
    write("more.xml", '<property name="a" value="included"/>')
    write("yarn-site.xml", "")
    for href, value in (
        ("more.xml", "included"),
        (f"file:{tmp_path}/more.xml", "included"),
        ("gone.xml", "fallback"),
        ("more.xml/unreadable", "fallback"),
    ):
        write("core-site.xml", f'<xi:include href="{href}">{fallback}</xi:include>')
        assert hadoop_conf.settings(str(tmp_path)) == {"a": value}
    write("core-site.xml", '<xi:include href="more.xml"/>')
    write("more.xml", '<xi:include href="core-site.xml"/>')
    with pytest.raises(InputError, match="includes itself"):
        hadoop_conf.settings(str(tmp_path))


@pytest.mark.parametrize(
    ("listed", "users"),
    [
        ("*", []),
        ("ann,bob staff", ["ann", "bob"]),
        (" staff", []),
        ("", []),
        ("yarn,dr.who", ["yarn"]),
        ("*\n", []),
        ("ann\n", ["ann"]),
    ],
)
def test_only_named_users_are_administrators(tmp_path, listed, users):
    write_cluster(tmp_path, **{"yarn.admin.acl": listed})
    assert hadoop_conf.administrators(hadoop_conf.settings(str(tmp_path))) == users


def test_each_named_file_system_gets_a_token():
    assert file_systems("hdfs://a:1/x", "hdfs:///y", "z", "viewfs://b/", "hdfs://a:1/w") == ["hdfs://a:1", "viewfs://b"]


def test_a_frozen_namenode_is_an_outage_and_not_a_hang(tmp_path, monkeypatch):
    monkeypatch.setattr(reach, "_PATIENCE_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        write_cluster(tmp_path, **{"fs.defaultFS": f"hdfs://{address}"})
        with pytest.raises(OSError, match=rf"no NameNode answers at {address} \(timed out\)"):
            locate("hdfs:///anything", str(tmp_path)).exists()


def test_the_doctor_names_each_missing_part(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    (tmp_path / "conf").mkdir()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/yarn").touch(0o755)

    def failures(**settings):
        report = newt_json("doctor", "--on", write_cluster(tmp_path / "conf", **settings), status=1)
        return {check["check"]: check["detail"] for check in report["checks"] if check["state"] == "failed"}

    found = failures()
    assert "set JAVA_HOME" in found["java"]
    assert "fs.defaultFS" in found["configuration"]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        found = failures(**{"fs.defaultFS": f"hdfs://{address}", "yarn.resourcemanager.address": address})
    assert f"no NameNode answers at {address} (Connection refused); start it" in found["daemons"]


def test_only_the_known_jar_is_patched_and_only_in_two_classes(tmp_path):
    stock = Path(skein.core._SKEIN_JAR)
    with zipfile.ZipFile(stock) as before, zipfile.ZipFile(skein_jar.portable(stock)) as after:
        changed = [one.filename for one in after.infolist() if one.CRC != before.getinfo(one.filename).CRC]
        assert sorted(Path(name).stem for name in changed) == ["ApplicationMaster", "Driver"]
        assert not [name for name in after.namelist() if name.endswith(".so")]
    (tmp_path / "skein.jar").write_bytes(b"another")
    with pytest.raises(ClusterError, match="is not the jar of PyPI's skein"):
        skein_jar.portable(tmp_path / "skein.jar")


def test_skeins_words_for_a_kill_for_memory_are_understood():
    assert explain_exit("1-0", "865.5 MB of 512 MB physical memory used").out_of_memory
    assert not explain_exit("1-0", "Container failed during execution, see logs for more information.").out_of_memory
