"""Cuts a file, or a range of one, into blocks of whole lines.

A line ends at LF, CRLF or a lone CR, and belongs to the range that holds its first byte.
Block boundaries depend on the file's bytes and the range alone.
"""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats import names
from newt_yarn.mapreduce.plan import Source

BLOCK_BYTES = 1 << 20

_PROBE_BYTES = 1 << 14
_TERMINATOR = re.compile(rb"\r\n?|\n")

Observer = Callable[[bytes], object]
"""Is shown the stored bytes as they are read."""


@dataclass(frozen=True)
class Block:
    source: str
    data: bytes
    offset: int
    encoding: str
    measure: str = ""
    """What `offset` counts, where that is not the stored bytes."""

    def place(self, position: int) -> str:
        return f"{self.source}, byte offset {self.offset + position}{self.measure}"

    def place_of_line(self, index: int) -> str:
        return self.place(sum(map(len, self.data.splitlines(keepends=True)[:index])))

    def cut(self, start: int, stop: int | None = None) -> "Block":
        return replace(self, data=self.data[start:stop], offset=self.offset + start)

    def text(self) -> str:
        try:
            return self.data.decode(self.encoding)
        except UnicodeDecodeError as error:
            raise _undecodable(self.place(error.start), self.encoding, error) from None

    def utf8(self) -> bytes:
        """The data in UTF-8. Data that is said to be so already is not checked."""
        return self.data if self.encoding == "utf-8" else self.text().encode()


def read_blocks(
    file: BinaryIO, source: Source, encoding: str, start: int, stop: int, observe: Observer = len
) -> Iterator[Block]:
    """The lines that start from `start` and before `stop`. A source that cannot be split is read whole."""
    encoding, measure = names.canonical_encoding(encoding), ""
    if names.is_splittable(source, encoding):
        start = _line_start(file, start, stop)
        stop = _line_start(file, stop, source.size) if start < stop else start
    file.seek(start)
    stored = Observed(file, observe)
    parts = _stored_parts(stored, source.name, stop - start)
    if codec := names.codec_of(source.name):
        parts, measure = _decompressed(stored, source.name, codec), " of the decompressed data"
    if not names.has_plain_newlines(encoding):
        parts = _transcoded(parts, source.name, encoding, measure)
        encoding, measure = "utf-8", " of the text as UTF-8"
    for data in whole_lines(parts):
        block = Block(source.name, data, start, encoding, measure)
        if start == 0 and encoding == "utf-8" and data.startswith(codecs.BOM_UTF8):
            block = block.cut(len(codecs.BOM_UTF8))
        start += len(data)
        if block.data:
            yield block


def shares(sources: list[Source], limit: int) -> list[int]:
    """How many bytes of each file's text to look at, to look at about `limit` in all."""
    left, given = limit, [0] * len(sources)
    sizes = [limit if names.codec_of(source.name) else source.size for source in sources]
    for done, index in enumerate(sorted(range(len(sources)), key=sizes.__getitem__)):
        given[index] = max(left // (len(sources) - done), 1)
        left -= min(given[index], sizes[index])
    return given


def with_lf(data: bytes) -> bytes:
    """The same lines, each ending in LF."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


class Observed(io.RawIOBase):
    """Shows what is read, and remembers a failure of storage, which pyarrow's own errors look just like."""

    def __init__(self, file: BinaryIO, observe: Observer) -> None:
        self._file = file
        self._observe = observe
        self.failure: OSError | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        try:
            data = self._file.read(size)
        except OSError as error:
            self.failure = error
            raise
        self._observe(data)
        return data


def _line_start(file: BinaryIO, position: int, limit: int) -> int:
    """The first start of a line from `position` on, or `limit` if none comes before that."""
    if position in (0, limit):
        return position
    for probe in range(position - 1, limit, _PROBE_BYTES):
        file.seek(probe)
        # The extra byte tells CR from CRLF.
        found = _TERMINATOR.search(file.read(_PROBE_BYTES + 1))
        if found and found.start() < _PROBE_BYTES:
            return min(probe + found.end(), limit)
    return limit


def _stored_parts(file: Observed, name: str, length: int) -> Iterator[bytes]:
    while length > 0:
        part = file.read(min(length, BLOCK_BYTES))
        if not part:
            raise InputError(f"{name} became shorter while it was read")
        length -= len(part)
        yield part


def _decompressed(file: Observed, name: str, codec: str) -> Iterator[bytes]:
    import pyarrow as pa

    try:
        with pa.CompressedInputStream(pa.PythonFile(file, mode="r"), codec) as stream:
            while part := stream.read(BLOCK_BYTES):
                yield part
    except (OSError, pa.ArrowInvalid) as error:
        raise file.failure or InputError(f"{name} is truncated, damaged or not {codec}: {error}") from None


def _transcoded(parts: Iterator[bytes], name: str, encoding: str, measure: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    seen, part = 0, b"not yet at the end"
    while part:
        part = next(parts, b"")
        seen += len(part)
        try:
            yield decoder.decode(part, final=not part).encode()
        except UnicodeError as error:
            offset = seen - len(error.object) + error.start if isinstance(error, UnicodeDecodeError) else 0
            raise _undecodable(f"{name}, byte offset {offset}{measure}", encoding, error) from None


def whole_lines(parts: Iterable[bytes]) -> Iterator[bytes]:
    held: list[memoryview] = []
    for part in parts:
        end = part.rfind(b"\n") + 1
        # A CR in the last place may be half of a CRLF.
        end = max(end, part.rfind(b"\r", end, -1) + 1)
        if end:
            yield b"".join([*held, memoryview(part)[:end]])
            held = []
        held.append(memoryview(part)[end:])
    yield b"".join(held)


def _undecodable(place: str, encoding: str, error: UnicodeError) -> InputError:
    return InputError(
        f"{place}: not valid {encoding.upper()} ({getattr(error, 'reason', error)}). Name the file's encoding "
        "with the encoding option (--encoding), such as 'cp1252', 'latin-1' or 'utf-16'; "
        "a file that is not text needs its usual extension, such as .gz, or format='parquet'"
    )
