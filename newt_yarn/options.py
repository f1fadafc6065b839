"""A job's options: one definition for Python, the command line and the job directory."""

import difflib
import numbers
import os
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from newt_yarn.errors import InputError
from newt_yarn.units import MIB, parse_size

MAX_RANKS = 4096
MAX_REDUCERS = 10_000
MAX_CLOUDS = 15

_Count = Annotated[int, Meta(ge=1, le=2**63 - 1)]
_Seconds = Annotated[float, Meta(gt=0, le=1e9)]


class Options(msgspec.Struct, kw_only=True, frozen=True):
    on: str | None = None
    job_dir: str | None = None
    name: str | None = None
    queue: str | None = None
    memory: int = 2048 * MIB
    cores: Annotated[int, Meta(ge=1, le=4096)] = 1
    environment: str | None = None
    files: tuple[str, ...] = ()
    viewers: tuple[Annotated[str, Meta(pattern=r"^[^\s,]+\Z")], ...] = ()
    input: tuple[str, ...] = ()
    output: str | None = None
    spares: Annotated[int, Meta(ge=0, le=MAX_RANKS)] = 1
    allocation_timeout: _Seconds = 120.0
    inline: bool = False
    ranks: Annotated[int, Meta(ge=1, le=MAX_RANKS)] = 2
    transport: Literal["grpc", "mpi"] = "grpc"
    checkpoint_every: _Count | None = None
    step_timeout: _Seconds | None = None
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    format: Literal["text", "csv", "jsonl", "parquet"] | None = None
    output_format: Literal["text", "parquet"] | None = None
    encoding: str | None = None
    workers: Annotated[int, Meta(ge=1, le=MAX_RANKS)] | None = None
    reducers: Annotated[int, Meta(ge=0, le=MAX_REDUCERS)] | None = None
    split_size: _Count | None = None
    clouds: Annotated[int, Meta(ge=1, le=MAX_CLOUDS)] | None = None
    faults: Annotated[int, Meta(ge=0, le=MAX_CLOUDS)] | None = None
    repair: bool = True
    vote_timeout: _Seconds | None = None

    @property
    def vote_timeout_s(self) -> float:
        """Masters on a cluster start further apart, and a standby there must wait for containers."""
        return self.vote_timeout or (30.0 if self.on else 10.0)


BSP_ONLY = ("ranks", "transport", "checkpoint_every", "step_timeout", "seed")
MAPREDUCE_ONLY = ("format", "output_format", "encoding", "workers", "reducers", "split_size")


def parse_options(given: dict[str, Any]) -> Options:
    """Checks options as a user gave them. None means the default."""
    for name in given:
        if name not in Options.__struct_fields__:
            close = difflib.get_close_matches(name, Options.__struct_fields__, 1)
            raise InputError(f"there is no option {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
    values = {name: _plain(value) for name, value in given.items() if value is not None}
    for name in ("files", "input", "viewers"):
        if isinstance(values.get(name), str):
            values[name] = [values[name]]
    if "memory" in values:
        values["memory"] = parse_memory(values["memory"])
    if "split_size" in values:
        values["split_size"] = parse_size("split_size", values["split_size"])
    for name, value in values.items():
        try:
            msgspec.convert({name: value}, Options)
        except msgspec.ValidationError as error:
            raise InputError(f"{name}={value!r} is not valid: {str(error).partition(' - at ')[0]}") from None
    return msgspec.convert(values, Options)


def parse_memory(memory: int | str) -> int:
    size = parse_size("memory", memory)
    if size < 256 * MIB:
        raise InputError(f"memory={memory!r} is below the 256 MiB that a container needs; give a unit, as in '2 GiB'")
    return size


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    return value
