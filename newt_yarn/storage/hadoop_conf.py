"""Reads a Hadoop configuration folder."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from newt_yarn.errors import InputError

_FILES = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml")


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
    return {name: re.sub(r"\$\{(.+?)\}", lambda m: found.get(m[1], m[0]), text) for name, text in found.items()}
