"""Files on local disk and HDFS behind one interface, and the job directory built on them."""

import os
import re
from urllib.parse import urlsplit

from newt_yarn.errors import InputError
from newt_yarn.storage.local import LocalPath
from newt_yarn.storage.path import StoredPath

__all__ = ["StoredPath", "file_systems", "is_url", "locate"]

_HADOOP_SCHEMES = ("hdfs", "viewfs")


def is_url(path: str) -> bool:
    scheme, separator, _ = path.partition("://")
    return bool(separator) and scheme.isalnum() and urlsplit(path).scheme != "file"


def file_systems(*paths: str) -> list[str]:
    """The Hadoop file systems that these paths name."""
    return sorted({found[0] for path in paths if (found := re.match(rf"({'|'.join(_HADOOP_SCHEMES)})://[^/]+", path))})


def locate(path: str, hadoop_conf: str | None = None) -> StoredPath:
    """A bare path is local. URLs are taken as Hadoop takes them: nothing in them is percent-decoded."""
    if not is_url(path):
        return LocalPath(os.path.abspath(os.path.expanduser(path.removeprefix("file://"))))
    scheme, _, rest = path.partition("://")
    if scheme not in _HADOOP_SCHEMES:
        raise InputError(f"{path}: only local paths, hdfs:// and viewfs:// are supported")
    from newt_yarn.storage import hdfs

    authority, _, inner = rest.partition("/")
    return hdfs.locate(f"{scheme}://{authority}" if authority else None, f"/{inner}", hadoop_conf)
