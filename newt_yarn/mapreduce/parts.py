"""The files of parts in storage, and their way into the output folder.

A worker stores a file as `parts/SHA256.NAME`. Publishing moves the visible ones to `output/NAME`,
adds `_SUCCESS`, and renames that folder into place, so the output appears whole or not at all.
"""

import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from newt_yarn.errors import IntegrityError
from newt_yarn.mapreduce.outcomes import Part, Stored
from newt_yarn.protocol.voting_pb2 import File, Outcome
from newt_yarn.storage import StoredPath
from newt_yarn.storage.jobdir import Generation

SUCCESS = "_SUCCESS"

_STORED_NAME = re.compile(r"[0-9a-f]{64}\.(\w[\w.-]{0,100})")


def is_visible(file: File) -> bool:
    return file.name.startswith("part-")


def to_outcome(part: Part) -> Outcome:
    files = [File(name=name, length=one.length, sha256=one.sha256) for name, one in sorted(part.files.items())]
    return Outcome(files=files, form=msgspec.json.encode(msgspec.structs.replace(part, files={})))


def from_outcome(outcome: Outcome) -> Part:
    files = {file.name: Stored(file.length, file.sha256) for file in outcome.files}
    return msgspec.structs.replace(msgspec.json.decode(outcome.form, type=Part), files=files)


def stored_name(file: File) -> str:
    return f"{file.sha256.hex()}.{file.name}"


def places(generation: Generation, stored: str, output: StoredPath | None) -> list[StoredPath]:
    """Where a file may be, in the order in which it moves. The name may come from another cloud."""
    match = _STORED_NAME.fullmatch(stored)
    if match is None:
        raise IntegrityError(f"{stored[:200]!r} is not the name of a part's file")
    moved = [generation / "output", *([output] if output else [])] if match[1].startswith("part-") else []
    return [generation / "parts" / stored, *(folder / match[1] for folder in moved)]


def checked(chunks: Iterable[bytes], file: File, origin: object) -> Iterator[bytes]:
    """Passes the chunks on, and raises IntegrityError as soon as they cannot be the file."""
    digest, length = hashlib.sha256(), 0
    for chunk in chunks:
        if (length := length + len(chunk)) > file.length:
            break
        digest.update(chunk)
        yield chunk
    if (length, digest.digest()) != (file.length, file.sha256):
        raise IntegrityError(f"{origin} does not match its certificate")


def check(place: StoredPath, file: File) -> None:
    for _ in checked(place.chunks(), file, place):
        pass


def matches(place: StoredPath, file: File, *, read: bool = True) -> bool:
    """Without `read`, only the length is compared."""
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, IntegrityError):
        if place.size() == file.length:
            if read:
                check(place, file)
            return True
    return False


def check_folder(folder: StoredPath, files: Iterable[File], *, read: bool = True) -> None:
    """Raises IntegrityError unless other tools would find exactly these files in the folder."""
    wanted = {file.name: file for file in files}
    if not (folder / SUCCESS).exists():
        raise IntegrityError(f"{folder} has no {SUCCESS}")
    if extra := sorted(name for name in folder.list() if name not in wanted and not name.startswith(("_", "."))):
        raise IntegrityError(f"{folder / extra[0]} is not part of the job's output")
    for name, file in wanted.items():
        if not matches(folder / name, file, read=read):
            raise IntegrityError(f"{folder / name} is missing, or does not match its certificate")


def copy_into_place(target: StoredPath, files: Iterable[tuple[File, Iterable[StoredPath]]]) -> None:
    """Builds the output beside `target`, from the first right copy of each file, and renames it."""
    draft = target.parent / f".{target.name}.draft-{secrets.token_hex(4)}"
    draft.mkdir(parents=True, private=False)
    try:
        for file, copies in files:
            copy_first(copies, file, draft / file.name, private=False)
        (draft / SUCCESS).create([], private=False)
        draft.rename(target)
    except BaseException:
        with suppress(OSError):
            draft.delete()
        raise


def copy_first(copies: Iterable[StoredPath], file: File, target: StoredPath, *, private: bool = True) -> None:
    problem = f"no cloud has {file.name}"
    for copy in copies:
        try:
            found = copy.size() == file.length
        except OSError:
            continue
        try:
            if not found:
                raise IntegrityError(f"{copy} does not match its certificate")
            target.create(checked(_read_errors(copy), file, copy), private=private)
            return
        except IntegrityError as error:
            problem = str(error)
            target.delete()
    raise IntegrityError(problem)


def _read_errors(copy: StoredPath) -> Iterator[bytes]:
    """A copy that cannot be read is a bad copy. A target that cannot be written is another matter."""
    try:
        yield from copy.chunks()
    except OSError as error:
        raise IntegrityError(f"{copy} cannot be read: {error}") from None
