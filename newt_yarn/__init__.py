"""Python computations on Hadoop YARN that survive lost machines."""

from importlib import import_module
from typing import TYPE_CHECKING

from newt_yarn.bsp.program import Constant, Program, done, step
from newt_yarn.errors import (
    ClusterError,
    InputError,
    IntegrityError,
    NewtError,
    ProgramError,
    UndecidedError,
)
from newt_yarn.mapreduce.jobs import BatchMapReduce, MapReduce
from newt_yarn.running import Context, context

if TYPE_CHECKING:
    from newt_yarn.bsp.comm import Comm
    from newt_yarn.client.api import attach, resume, run, submit
    from newt_yarn.client.handle import Handle
    from newt_yarn.client.result import Result
    from newt_yarn.mapreduce.streaming import Streaming

__all__ = [
    "BatchMapReduce",
    "ClusterError",
    "Comm",
    "Constant",
    "Context",
    "Handle",
    "InputError",
    "IntegrityError",
    "MapReduce",
    "NewtError",
    "Program",
    "ProgramError",
    "Result",
    "Streaming",
    "UndecidedError",
    "attach",
    "context",
    "done",
    "resume",
    "run",
    "step",
    "submit",
]

_LOADED_ON_USE = {
    "Comm": "bsp.comm",
    "Handle": "client.handle",
    "Result": "client.result",
    "Streaming": "mapreduce.streaming",
    **dict.fromkeys(("attach", "resume", "run", "submit"), "client.api"),
}


def __getattr__(name: str) -> object:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LOADED_ON_USE[name]}"), name)
