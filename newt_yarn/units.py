"""Sizes as people write them."""

import re

from newt_yarn.errors import InputError

DAY_S = 86_400
MIB = 1 << 20

_SIZE = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?b|i)?|b)?", re.IGNORECASE)


def parse_size(option: str, size: int | str) -> int:
    """Bytes. "2 GB" is decimal; "2 GiB" is binary, and so is "2g", as in Hadoop and Spark."""
    match = _SIZE.fullmatch(str(size).strip())
    if match is None:
        raise InputError(f"{option}={size!r} is not a size such as '512 MiB' or '2 GiB'")
    number, prefix, suffix = match.groups("")
    base = 1000 if suffix.lower() == "b" else 1024
    return round(float(number) * float(base) ** ("kmgt".index(prefix.lower()) + 1 if prefix else 0))


def show_size(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"
