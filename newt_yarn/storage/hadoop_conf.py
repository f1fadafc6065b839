"""Reads a Hadoop configuration folder."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from newt_yarn.errors import InputError

_FILES = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml")
_REFERENCE_DEPTH = 3


def of_this_shell() -> str | None:
    if folder := os.environ.get("HADOOP_CONF_DIR") or os.environ.get("YARN_CONF_DIR"):
        return os.path.abspath(folder)
    home = os.environ.get("HADOOP_HOME")
    folder = os.path.join(home, "etc", "hadoop") if home else "/etc/hadoop/conf"
    return folder if os.path.isdir(folder) else None


def settings(folder: str | None) -> dict[str, str]:
    """The site settings, with references to one another filled in."""
    folder = folder or of_this_shell()
    found: dict[str, str] = {}
    for path in (Path(folder, name) for name in _FILES if folder):
        try:
            for entry in ElementTree.parse(path).iter("property"):
                found[entry.findtext("name", "").strip()] = entry.findtext("value", "").strip()
        except FileNotFoundError:
            continue
        except ElementTree.ParseError as error:
            raise InputError(f"{path} is not valid XML: {error}") from None
    for _ in range(_REFERENCE_DEPTH):
        found = {name: _filled(text, found) for name, text in found.items()}
    return found


def resource_managers(settings: dict[str, str]) -> list[str]:
    """Their addresses, or none if the configuration leaves one to Java to work out."""
    addresses = []
    for suffix in [f".{one}" for one in _listed(settings, "yarn.resourcemanager.ha.rm-ids")] or [""]:
        host = settings.get(f"yarn.resourcemanager.hostname{suffix}")
        address = settings.get(f"yarn.resourcemanager.address{suffix}") or host
        if not address or "${" in address:
            return []
        addresses.append(_with_port(address, 8032))
    return addresses


def namenodes(settings: dict[str, str], authority: str) -> dict[str, str]:
    """The addresses behind `hdfs://authority`, by their ids in a name service. A lone NameNode has the id ""."""
    prefix = f"dfs.namenode.rpc-address.{authority}"
    if ids := _listed(settings, f"dfs.ha.namenodes.{authority}"):
        return {one: settings[f"{prefix}.{one}"] for one in ids if f"{prefix}.{one}" in settings}
    return {"": _with_port(settings.get(prefix, authority), 8020)}


def _filled(text: str, settings: dict[str, str]) -> str:
    return re.sub(r"\$\{(.+?)\}", lambda match: settings.get(match[1], match[0]), text) if "${" in text else text


def _listed(settings: dict[str, str], name: str) -> list[str]:
    return settings.get(name, "").replace(",", " ").split()


def _with_port(address: str, default: int) -> str:
    return address if re.search(r":\d+$", address) else f"{address}:{default}"
