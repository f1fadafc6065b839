"""Connecting hdfs-native to a file system: with what credentials, and to which NameNode first."""

import os
import socket
from functools import cache
from urllib.parse import urlsplit

import hdfs_native

from newt_yarn.storage import frozen, hadoop_conf, kerberos, reach


@cache
def connect(file_system: str, conf: str | None, login: kerberos.Login) -> hdfs_native.Client:
    settings = hadoop_conf.settings(conf)
    in_container = "CONTAINER_ID" in os.environ
    url = urlsplit(file_system)
    namenodes = hadoop_conf.namenodes(settings, url.netloc) if url.scheme == "hdfs" else {}
    frozen.look_after(namenodes.values(), settings, then=connect.cache_clear)
    # A user should hear of an outage at once, but a running job had better wait it out.
    if len(namenodes) > 1 or (namenodes and not in_container):
        try:
            alive = reach.first_answering("NameNode", list(namenodes.values()))
        except ConnectionError:
            if not in_container:
                raise
        else:  # hdfs-native would wait for a frozen NameNode that is listed first
            order = sorted(namenodes, key=lambda name: namenodes[name] != alive)
            settings |= {f"dfs.ha.namenodes.{url.netloc}": ",".join(order)} if len(order) > 1 else {}
    if not in_container:
        kerberos.principal(conf)
    if address := namenodes.get(""):
        by_token = kerberos.is_required(conf) and kerberos.has_tokens() and not login.keytab
        file_system = f"hdfs://{_token_service(address, settings) if by_token else address}"
    return hdfs_native.Client(
        file_system, settings, conf, kerberos_principal=login.principal, kerberos_keytab=login.keytab
    )


def _token_service(address: str, settings: dict[str, str]) -> str:
    """hdfs-native finds a delegation token only under the name that Hadoop gave it, which holds an IP address."""
    if settings.get("hadoop.security.token.service.use_ip", "").lower() == "false":
        return address
    host, _, port = address.rpartition(":")
    return f"{socket.gethostbyname(host)}:{port}"
