"""Small stored files: JSON with a format version and a digest, published whole."""

from typing import Any, TypeVar

import msgspec
import xxhash

from newt_yarn.errors import InputError, IntegrityError
from newt_yarn.storage.path import StoredPath

FORMAT = 1
LIMIT_BYTES = 256 << 20

_T = TypeVar("_T")


class _Envelope(msgspec.Struct):
    format: int
    digest: str
    body: msgspec.Raw


def encode(body: Any) -> bytes:
    data = msgspec.json.encode(body)
    return msgspec.json.encode(_Envelope(FORMAT, xxhash.xxh3_128_hexdigest(data), msgspec.Raw(data))) + b"\n"


def decode(data: bytes, kind: type[_T], name: object) -> _T:
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
        if envelope.format > FORMAT:
            raise InputError(f"{name} has format {envelope.format}, which needs a newer newt-yarn")
        if xxhash.xxh3_128_hexdigest(bytes(envelope.body)) != envelope.digest:
            raise IntegrityError(f"{name} does not match its digest")
        return msgspec.json.decode(envelope.body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise IntegrityError(f"{name} is damaged: {error}") from None


def write(place: StoredPath, body: Any) -> None:
    place.publish([encode(body)])


def read(place: StoredPath, kind: type[_T]) -> _T:
    with place.open() as file:
        size = file.seek(0, 2)
        if size > LIMIT_BYTES:
            raise IntegrityError(f"{place} is damaged: it is larger than {LIMIT_BYTES >> 20} MiB")
        file.seek(0)
        return decode(file.read(size), kind, place)
