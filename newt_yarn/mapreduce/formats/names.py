"""What the names of files and of encodings say about reading them."""

import codecs
import posixpath
from functools import cache

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.plan import Format, Source

_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
_UNREADABLE = {".7z", ".avro", ".deflate", ".lz4", ".lzo", ".orc", ".snappy", ".tar", ".tgz", ".xlsx", ".xz", ".zip"}
_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parq": "parquet",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_SHIFTING_ENCODINGS = ("iso2022", "utf-7", "hz")


def codec_of(name: str) -> str | None:
    """The compression of a file, as pyarrow calls it."""
    return _CODECS.get(_extension(name))


def expansion(name: str) -> int:
    """About how much text a byte of the file holds."""
    return 4 if codec_of(name) else 1


def format_of(name: str, given: Format | None) -> Format:
    extension = _extension(posixpath.splitext(name)[0] if codec_of(name) else name)
    named = _FORMATS.get(extension, "text")
    if extension in _UNREADABLE:
        raise InputError(
            f"{name}: {extension} files cannot be read. Input is Parquet, or text, CSV or JSON Lines "
            "that is plain or compressed with gzip, bzip2 or zstd"
        )
    if named == "parquet" and given not in (None, "parquet"):
        raise InputError(f"{name} is Parquet, and this job reads {given}")
    if (given or named) == "parquet" and codec_of(name):
        raise InputError(f"{name}: Parquet is compressed within, and cannot be read through {codec_of(name)}")
    return given or named


@cache
def canonical_encoding(encoding: str) -> str:
    try:
        "\n".encode(encoding)  # unlike lookup, it refuses codecs such as base64
    except (LookupError, ValueError):
        raise InputError(f"encoding={encoding!r} is not a text encoding, such as 'latin-1' or 'utf-16'") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def has_plain_newlines(encoding: str) -> bool:
    """Whether lines can be found before decoding, and decoded one by one."""
    name = canonical_encoding(encoding)
    return "\r\n".encode(name) == b"\r\n" and not name.startswith(_SHIFTING_ENCODINGS)


def is_splittable(source: Source, encoding: str) -> bool:
    return source.format == "parquet" or (codec_of(source.name) is None and has_plain_newlines(encoding))


def _extension(name: str) -> str:
    return posixpath.splitext(name)[1].lower()
