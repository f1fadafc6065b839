"""Reads a Hadoop configuration folder."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from newt_yarn.errors import InputError

_FILES = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml")
_REFERENCE_DEPTH = 3
_ADMINISTRATORS = "yarn.admin.acl"
_INCLUDE = "{http://www.w3.org/2001/XInclude}include"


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
    final: set[str] = set()
    paths = [Path(folder, name) for name in _FILES if folder]
    for entry in (entry for path in paths if path.exists() for entry in _properties(path)):
        if (name := _field(entry, "name").strip()) not in final:
            value = _field(entry, "value")
            found[name] = value if name == _ADMINISTRATORS else value.strip()  # there, a first space means no users
        if _field(entry, "final").strip() == "true":
            final.add(name)
    for _ in range(_REFERENCE_DEPTH):
        found = {name: _filled(text, found) for name, text in found.items()}
    return found


def resource_managers(settings: dict[str, str]) -> list[str]:
    """Their addresses, or none if the configuration leaves one to Java to work out."""
    addresses = []
    is_ha = settings.get("yarn.resourcemanager.ha.enabled", "").lower() == "true"
    for suffix in [f".{one}" for one in _listed(settings, "yarn.resourcemanager.ha.rm-ids") if is_ha] or [""]:
        host = settings.get(f"yarn.resourcemanager.hostname{suffix}")
        address = settings.get(f"yarn.resourcemanager.address{suffix}") or host
        if not address or "${" in address:
            return []
        addresses.append(_with_port(address, 8032))
    return addresses


def administrators(settings: dict[str, str]) -> list[str]:
    """The users whom YARN's own list names. It is "users groups", and by default everyone, who counts for nobody."""
    users = map(str.strip, settings.get(_ADMINISTRATORS, "").partition(" ")[0].split(","))
    anonymous = settings.get("hadoop.http.staticuser.user", "dr.who")  # any visitor who has not logged in
    return [user for user in users if user not in ("", "*", anonymous)]


def namenodes(settings: dict[str, str], authority: str) -> dict[str, str]:
    """The addresses behind `hdfs://authority`, by their ids in a name service. A lone NameNode has the id ""."""
    prefix = f"dfs.namenode.rpc-address.{authority}"
    if ids := _listed(settings, f"dfs.ha.namenodes.{authority}"):
        return {one: settings[f"{prefix}.{one}"] for one in ids if f"{prefix}.{one}" in settings}
    return {"": _with_port(settings.get(prefix, authority), 8020)}


def _properties(path: Path, within: tuple[Path, ...] = ()) -> Iterator[ElementTree.Element]:
    """Those of a file, and of the files that it includes."""
    if path.resolve() in within:
        raise InputError(f"{path} includes itself")
    try:
        tree = ElementTree.parse(path)
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}") from None

    def under(element: ElementTree.Element) -> Iterator[ElementTree.Element]:
        if element.tag == "property":
            yield element
            return
        if element.tag == _INCLUDE:
            included = path.parent / re.sub("^file:(//)?", "", element.get("href", ""))
            with suppress(OSError):  # then its fallback counts
                yield from _properties(included, (*within, path.resolve()))
                return
        for child in element:
            yield from under(child)

    yield from under(tree.getroot())


def _field(entry: ElementTree.Element, name: str) -> str:
    return entry.findtext(name, entry.get(name, ""))


def _filled(text: str, settings: dict[str, str]) -> str:
    return re.sub(r"\$\{(.+?)\}", lambda match: settings.get(match[1], match[0]), text) if "${" in text else text


def _listed(settings: dict[str, str], name: str) -> list[str]:
    return settings.get(name, "").replace(",", " ").split()


def _with_port(address: str, default: int) -> str:
    return address if re.search(r":\d+$", address) else f"{address}:{default}"
