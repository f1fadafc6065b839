"""The Kerberos realm of a secured mini-cluster: MIT's KDC, one principal for all daemons and one for the user."""

import os
import secrets
import shutil
import subprocess
from pathlib import Path

from newt_yarn.errors import ClusterError

from .layout import Cluster

REALM = "NEWT.TEST"
USER = "newt"
SUPERUSER = "hadoop"
USER_PRINCIPAL = f"{USER}@{REALM}"
DAEMON_PRINCIPAL = f"{SUPERUSER}/localhost@{REALM}"
WEB_PRINCIPAL = f"HTTP/localhost@{REALM}"
TOOLS = ("krb5kdc", "kdb5_util", "kadmin.local", "kinit")


def find_tool(name: str) -> str:
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin"):
        return found
    raise ClusterError(
        f"--kerberos needs MIT Kerberos, and there is no {name}. "
        "On Debian, install krb5-kdc, krb5-admin-server and krb5-user"
    )


def create(cluster: Cluster) -> None:
    """A new realm, with new keys. Nothing in HDFS depends on the old ones."""
    folder, address = cluster.realm, f"127.0.0.1:{cluster.kdc.port('rpc')}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    cluster.krb5_conf.write_text(f"""\
[libdefaults]
default_realm = {REALM}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1

[realms]
{REALM} = {{
  kdc = {address}
}}

[domain_realm]
localhost = {REALM}
""")
    (folder / "kdc.conf").write_text(f"""\
[realms]
{REALM} = {{
  kdc_listen = ""
  kdc_tcp_listen = {address}
  database_name = {folder}/principals
  key_stash_file = {folder}/stash
}}

[logging]
default = STDERR
""")
    password = secrets.token_hex(16)
    _run(cluster, "kdb5_util", "create", "-s", typed=f"{password}\n{password}\n")
    keytabs = {
        DAEMON_PRINCIPAL: cluster.daemon_keytab,
        WEB_PRINCIPAL: cluster.daemon_keytab,
        USER_PRINCIPAL: cluster.user_keytab,
    }
    for principal, keytab in keytabs.items():
        _run(cluster, "kadmin.local", "addprinc", "-randkey", principal)
        _run(cluster, "kadmin.local", "ktadd", "-k", keytab, principal)


def variables(cluster: Cluster) -> dict[str, str]:
    return {"KRB5_CONFIG": str(cluster.krb5_conf), "KRB5_KDC_PROFILE": str(cluster.realm / "kdc.conf")}


def log_in_user(cluster: Cluster) -> None:
    _run(cluster, "kinit", "-k", "-t", cluster.user_keytab, "-c", f"FILE:{cluster.user_ticket}", USER_PRINCIPAL)


def log_in_superuser(cluster: Cluster) -> dict[str, str]:
    """The variables with which a command is the superuser."""
    cache = f"FILE:{cluster.realm}/{SUPERUSER}.ticket"
    _run(cluster, "kinit", "-k", "-t", cluster.daemon_keytab, "-c", cache, DAEMON_PRINCIPAL)
    return {"KRB5CCNAME": cache}


def _run(cluster: Cluster, tool: str, *arguments: str | Path, typed: str = "") -> None:
    ended = subprocess.run(
        [find_tool(tool), *arguments],
        input=typed,
        env=os.environ | variables(cluster),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if ended.returncode != 0:
        raise ClusterError(f"{tool} failed in {cluster.realm}: {ended.stderr.strip()}")
