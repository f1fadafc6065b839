"""Packs the running environment as a tar.gz that YARN can unpack anywhere.

YARN sets the mode of each file that it unpacks, with a process for each unless Hadoop's native
library is there. That takes minutes for an environment. So YARN sees two files: an inner archive,
and a `bin/python` that unpacks it on first use.

The same files give the same bytes. Bytecode is left out: a node writes its own beside the sources,
as numba does, and keeps it for as long as it keeps the archive.
"""

import gzip
import io
import os
import sys
import tarfile
import tempfile
from collections import deque
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

import xxhash

from newt_yarn.errors import InputError
from newt_yarn.shipping import installed, interpreter
from newt_yarn.shipping.installed import Files

_BLOCK_BYTES = 4 << 20
_THREADS = min(8, os.cpu_count() or 1)
_TIME = 946_684_800

FORMAT = 1
_UNPACKER = f"""\
#!/bin/sh
# A Python environment packed by newt-yarn, format {FORMAT}. It unpacks itself once, here if it may.
root=$(CDPATH= cd "${{0%/*}}/.." && pwd)
place=$root
[ -w "$root" ] || [ -d "$root/unpacked" ] || place=$PWD/.newt-environment
[ -d "$place/unpacked" ] || (
  flock 9 && rm -rf "$place"/partial.*  # what a killed container has left
  [ -d "$place/unpacked" ] && exit
  mkdir -p "$place" && partial=$(mktemp -d "$place/partial.XXXXXX") || exit
  tar -xzof "$root/content.tar.gz" -C "$partial" && mv -T "$partial" "$place/unpacked" && rm -f "$place/content.tar.gz"
  rm -rf "$partial"
) 9<"$root/bin/python" >&2
exec "$place/unpacked/bin/python" "$@"
""".encode()


def layers(*, with_python: bool = False, without: Collection[str] = ()) -> installed.Installed:
    """The environment in two parts, so that editing a source file does not mean packing everything again."""
    if sys.platform != "linux":
        raise InputError(f"this environment is for {sys.platform}, not for Linux. {interpreter.HOW_TO_SHIP}")
    fixed, editable = installed.find(without)
    return installed.Installed(fixed | interpreter.files(carried=with_python or installed.is_conda()), editable)


def whole(*, with_python: bool = False, without: Collection[str] = ()) -> Files:
    fixed, editable = layers(with_python=with_python, without=without)
    return {f"{installed.SITE}/{inner}": source for inner, source in editable.items()} | fixed


def fingerprint(files: Files) -> str:
    """Changes whenever the archive would, and reads no file."""
    hasher = xxhash.xxh3_128(_UNPACKER)
    for name, source in sorted(files.items()):
        if isinstance(source, bytes):
            hasher.update(repr((name, source)).encode())
        else:
            found = os.stat(source)
            hasher.update(repr((name, source, found.st_size, found.st_mtime_ns, found.st_mode)).encode())
    return hasher.hexdigest()


def write_environment(files: Files, target: IO[bytes]) -> None:
    with tempfile.NamedTemporaryFile(prefix="newt-environment-") as inner:
        write(files, inner)
        write({"bin/python": _UNPACKER, "content.tar.gz": inner.name}, target, level=0)


def write(files: Files, target: IO[bytes], level: int = 1) -> None:
    first_names: dict[str, str] = {}
    with ThreadPoolExecutor(_THREADS) as pool:
        compressor: Any = _Compressor(target, pool, level)
        with tarfile.open(fileobj=compressor, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for name, source in sorted(files.items()):
                entry = tarfile.TarInfo(name)
                entry.mtime, entry.mode = _TIME, 0o755
                if isinstance(source, bytes):
                    entry.size = len(source)
                    archive.addfile(entry, io.BytesIO(source))
                elif ".so" in name and (first := first_names.setdefault(os.path.realpath(source), name)) != name:
                    entry.type, entry.linkname = tarfile.LNKTYPE, first  # a library often has several names
                    archive.addfile(entry)
                else:
                    with open(source, "rb") as file:
                        found = os.fstat(file.fileno())
                        entry.size, entry.mode = found.st_size, 0o755 if found.st_mode & 0o100 else 0o644
                        archive.addfile(entry, file)
        compressor.drain()
    target.flush()


class _Compressor:
    """Compresses blocks on all cores. A series of gzip members is itself a gzip file."""

    def __init__(self, target: IO[bytes], pool: ThreadPoolExecutor, level: int) -> None:
        self._level = level
        self._target = target
        self._pool = pool
        self._block = bytearray()
        self._pending: deque[Future[bytes]] = deque()
        self._written = 0

    def tell(self) -> int:
        return self._written

    def write(self, data: bytes) -> None:
        self._block += data
        self._written += len(data)
        if len(self._block) >= _BLOCK_BYTES:
            self.drain(leaving=2 * _THREADS)

    def drain(self, leaving: int = 0) -> None:
        block, self._block = self._block, bytearray()
        self._pending.append(self._pool.submit(gzip.compress, block, self._level, mtime=0))
        while len(self._pending) > leaving:
            self._target.write(self._pending.popleft().result())
