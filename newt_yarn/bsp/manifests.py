"""Checkpoint manifests in a job directory. A checkpoint exists once its manifest has its final name."""

from collections.abc import Iterable
from typing import Any

from google.protobuf import json_format

from newt_yarn import report
from newt_yarn.errors import IntegrityError
from newt_yarn.protocol.control_pb2 import Manifest
from newt_yarn.storage import StoredPath, documents
from newt_yarn.storage.jobdir import Generation, numbers_in


def file_of(generation: Generation, number: int) -> StoredPath:
    return generation / f"commits/commit-{number}.json"


def numbers(generation: Generation) -> list[int]:
    return numbers_in((generation / "commits").list(), "commit", ".json")


def encode(manifest: Manifest) -> bytes:
    return documents.encode(json_format.MessageToDict(manifest, preserving_proto_field_name=True))


def read(generation: Generation, number: int) -> Manifest:
    place = file_of(generation, number)
    try:
        return json_format.ParseDict(documents.read(place, dict[str, Any]), Manifest())
    except json_format.ParseError as error:
        raise IntegrityError(f"{place} is damaged: {error}") from None


def is_final(manifest: Manifest) -> bool:
    return all(shard.finished for shard in manifest.shards)


def shard_files(manifests: Iterable[Manifest]) -> set[str]:
    shards = (shard for manifest in manifests for shard in manifest.shards)
    return {blob.name for shard in shards for blob in (shard.state, *shard.constants)}


def file_name(folder: str, epoch: str, cut: int, rank: int, part: str) -> str:
    return f"{folder}/{epoch}.{cut}-rank{rank}.{part}"


def content_name(folder: str, superstep: int, digest: str) -> str:
    """In a voted job a file's name is the same in every replica, so that their manifests are too."""
    return f"{folder}/{superstep}-{digest}"


def written_at(name: str) -> tuple[int, ...]:
    """The generation, epoch counter and cut in a name that `file_name` made, or the superstep in a content name."""
    return tuple(map(int, name.rpartition("/")[2].partition("-")[0].split(".")))


def report_fields(newest: Manifest | None) -> report.Report:
    """What the newest commit says of the job."""
    if newest is None:
        return {"checkpoints": 0, "checkpoint_superstep": None}
    fields: report.Report = {"checkpoints": newest.checkpoints, "counters": report.counters(newest.shards)}
    if is_final(newest):
        return fields | {"supersteps": newest.superstep, "result": report.result(newest.shards)}
    return fields | {"checkpoint_superstep": newest.superstep}


def readable(generation: Generation) -> tuple[list[Manifest], str]:
    """The manifests that are whole, oldest first, and what is wrong with the others."""
    whole, damage = [], ""
    for number in numbers(generation):
        try:
            whole.append(read(generation, number))
        except IntegrityError as error:
            damage = str(error)
    return whole, damage
