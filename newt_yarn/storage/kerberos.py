"""Who this process is to a cluster.

A client logs in with the keytab that its file of clusters names, or else with its ticket cache. Containers have
only the delegation tokens that YARN gives them: no keytab, nor even its path, leaves the client.
"""

import getpass
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from newt_yarn.errors import ClusterError
from newt_yarn.storage import hadoop_conf

_KDC_PATIENCE_S = 10
_WEEK_MS = 7 * 24 * 3600 * 1000
_TOKEN_MARGIN_S = 60  # hdfs-native ignores a token that has less left


class Login(NamedTuple):
    principal: str | None = None
    keytab: str | None = None
    krb5_conf: str | None = None


_logins: dict[str | None, Login] = {}


def use(conf: str, login: Login) -> None:
    """From now on, this process reaches the cluster of that Hadoop configuration with this login."""
    _logins[conf] = login
    if login.krb5_conf:  # the Kerberos library has one configuration for a process, merged from a list of files
        earlier = os.environ.get("KRB5_CONFIG", "/etc/krb5.conf").split(":")
        os.environ["KRB5_CONFIG"] = ":".join(dict.fromkeys([login.krb5_conf, *earlier]))


def login_for(conf: str | None) -> Login:
    return _logins.get(conf, Login())


def is_required(conf: str | None) -> bool:
    return hadoop_conf.settings(conf).get("hadoop.security.authentication", "").lower() == "kerberos"


def has_tokens() -> bool:
    return "HADOOP_TOKEN_FILE_LOCATION" in os.environ


def principal(conf: str | None) -> str | None:
    """Whom this client can log in as now, or an error that says why it cannot. None if it need not."""
    if not is_required(conf):
        return None
    login = login_for(conf)
    if login.principal and login.keytab:
        _log_in(login.principal, login.keytab, "MEMORY:")
        return login.principal
    if has_tokens():
        return None
    listing = _run("klist").stdout
    found = re.search(r"(?im)^\s*(?:default )?principal: (.+)", listing)
    if found is None or _run("klist", "-s").returncode:
        raise ClusterError(
            f"the cluster needs Kerberos, and {'the ticket has expired' if found else 'there is no ticket'}; "
            "run `kinit`, or give `principal` and `keytab` in the file of clusters"
        )
    if kind := re.search(r"(?i)cache: (KEYRING|KCM|DIR)", listing):
        raise ClusterError(
            f"Java cannot read a ticket cache of type {kind[1]}; set KRB5CCNAME to FILE: and a path, and run `kinit`"
        )
    return found[1]


@contextmanager
def for_hadoop_commands(conf: str | None) -> Iterator[dict[str, str]]:
    """Variables that give them this client's login. They take no keytab, and Java ignores KRB5_CONFIG."""
    login, variables = login_for(conf), {}
    if login.krb5_conf:
        option = f"-Djava.security.krb5.conf={login.krb5_conf}"
        variables["HADOOP_CLIENT_OPTS"] = f"{os.environ.get('HADOOP_CLIENT_OPTS', '')} {option}"
    with tempfile.TemporaryDirectory() as folder:
        if login.principal and login.keytab:
            variables["KRB5CCNAME"] = f"FILE:{folder}/ticket"
            _log_in(login.principal, login.keytab, variables["KRB5CCNAME"])
        yield variables


def tokens_last_s(conf: str | None) -> float | None:
    """How long an application can count on its delegation tokens. YARN renews them only up to a fixed age."""
    if not is_required(conf):
        return None
    limit_ms = hadoop_conf.settings(conf).get("dfs.namenode.delegation.token.max-lifetime", "")
    return 0.8 * max((int(limit_ms) if limit_ms.isdigit() else _WEEK_MS) / 1000 - _TOKEN_MARGIN_S, 1)


def renewal_time(conf: str | None) -> float | None:
    """When an application that is submitted now will need new tokens."""
    last_s = tokens_last_s(conf)
    return last_s and time.time() + last_s


def home(conf: str | None) -> str:
    """The user's folder on HDFS. Hadoop's usual rules name a principal by its first part."""
    found = login_for(conf).principal or principal(conf)
    name = re.split("[/@]", found)[0] if found else os.environ.get("HADOOP_USER_NAME")
    return f"{hadoop_conf.settings(conf).get('dfs.user.home.dir.prefix', '/user')}/{name or getpass.getuser()}"


def _log_in(principal: str, keytab: str, cache: str) -> None:
    if (tried := _run("kinit", "-k", "-t", f"FILE:{keytab}", "-c", cache, "--", principal)).returncode:
        raise ClusterError(
            f"{principal} cannot log in with {keytab}: {tried.stderr.strip()}; "
            "`principal` must be one that `klist -k` lists for the keytab, in a realm that krb5.conf knows"
        )


def _run(tool: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    if shutil.which(tool) is None:
        raise ClusterError(f"the cluster needs Kerberos, and `{tool}` is not on PATH; install Kerberos's client tools")
    try:
        return subprocess.run(
            [tool, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | {"LC_ALL": "C"},
            timeout=_KDC_PATIENCE_S,
        )
    except subprocess.TimeoutExpired:
        raise ClusterError(f"the KDC did not answer in {_KDC_PATIENCE_S} s; check `kdc` in krb5.conf") from None
