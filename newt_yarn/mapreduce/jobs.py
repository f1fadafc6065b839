"""The classes that MapReduce jobs are written against.

Users subclass `MapReduce` or `BatchMapReduce`. Built-in jobs also use these seams:

- `Job.count_reducers`, `Job.for_input` and `Job.verbatim`.
- `RangePartitioned`, for output that is ordered across its parts.
- `TaskJob`, whose hooks each see a whole task. They take and give batches of pairs, as two lists of equal
  length, and how the pairs are cut into batches never affects the output. Keys and values are those of
  `MapReduce`, in the same order, so another sort order needs a key that sorts that way. In the last stage keys
  and values are bytes, and a pair is written as it is: the key, then a tab and the value unless that is None.
  Exceptions leave these hooks unchanged.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from newt_yarn.errors import InputError, ProgramError

if TYPE_CHECKING:
    from newt_yarn.mapreduce.plan import Source

Pairs = tuple[list[Any], list[Any]]
"""Keys, and the value of each."""


class Job:
    """What all kinds of MapReduce job share. Every task starts from its own copy of the instance."""

    input_columns: Sequence[str] | None = None
    """The only columns to read, in this order. Where a file lacks one, it is null."""

    output_schema: Any = None
    """The Arrow schema of Parquet output. By default each part infers its own."""

    verbatim = False
    """Whether records are lines already, to be written without escapes."""

    def setup(self) -> None:
        """Runs at the start of every map and reduce task."""

    def count_reducers(self, asked: int | None, default: int) -> int:
        """How many reducers to run, given the `reducers` option. 0 makes the job map-only."""
        if getattr(self, "reduce", None) is None:
            return 0
        if asked == 0:
            raise InputError(f"reducers=0 would skip {type(self).__name__}.reduce; a map-only job has no reduce")
        return asked or default

    def for_input(
        self, sources: "list[Source]", open_source: "Callable[[Source], BinaryIO]", encoding: str, reducers: int
    ) -> Self:
        """The job as it will be shipped. Runs on the client; `sources` is empty after the first job of a chain."""
        return self


class MapReduce(Job):
    """A job over one record at a time.

    `map(record)` yields (key, value) pairs. `reduce(key, values)` gets a one-pass iterator and yields pairs; without
    it the job is map-only. The optional `combine(key, values)` yields pairs with the same key, and may run any
    number of times on any consecutive values of a key.
    """

    if TYPE_CHECKING:

        def map(self, record: Any, /) -> Iterable[tuple[Any, Any]]: ...
        def reduce(self, key: Any, values: Iterator[Any], /) -> Iterable[tuple[Any, Any]]: ...
        def combine(self, key: Any, values: Iterator[Any], /) -> Iterable[tuple[Any, Any]]: ...


class BatchMapReduce(Job):
    """A job over Arrow tables.

    `map(batch)` yields tables or record batches that have the `key` columns. `reduce(table)` gets whole groups,
    sorted by key, and yields tables; without it the job is map-only. The optional `combine(table)` gets some of one
    map's output, unsorted, and yields tables with the same columns.
    """

    key: str | Sequence[str] = ()

    needs_whole_groups = True
    """If false, a group may be cut between two calls of `reduce`, and so can be larger than memory."""

    if TYPE_CHECKING:

        def map(self, batch: Any, /) -> Iterable[Any]: ...
        def reduce(self, table: Any, /) -> Iterable[Any]: ...
        def combine(self, table: Any, /) -> Iterable[Any]: ...


class RangePartitioned(Job):
    """Sends keys to reducers by range rather than by hash."""

    boundaries: Sequence[Any] = ()
    """The first key of each reducer but the first, ascending. For a batch job, values of its first key column."""


class TaskJob(Job):
    """A job whose code sees whole tasks. The module's docstring gives the contract."""

    verbatim = True

    compression = ""
    """The extension of text output that is compressed: ".gz" or ".bz2"."""

    combines = False
    """Whether to call `combine_task`."""

    def map_task(self, chunks: Iterator[Any]) -> Iterator[Pairs]:
        """Maps the chunks of one split."""
        raise NotImplementedError

    def partition_keys(self, keys: list[Any]) -> list[Any]:
        """For each key, the key whose hash picks its reducer."""
        return keys

    def combine_task(self, batches: Iterator[Pairs]) -> Iterator[Pairs]:
        """Combines one window of a map's output, which comes sorted by key."""
        raise NotImplementedError

    def reduce_task(self, batches: Iterator[Pairs]) -> Iterator[Pairs]:
        """Reduces one partition, which comes sorted by key."""
        return batches

    def count_reducers(self, asked: int | None, default: int) -> int:
        return default if asked is None else asked


def key_columns(job: BatchMapReduce) -> list[str]:
    return [job.key] if isinstance(job.key, str) else list(job.key)


def check_chain(jobs: Sequence[Job]) -> None:
    if not jobs:
        raise ProgramError("a chain needs at least one job")
    for job in jobs:
        check(job)
    if late := [type(job).__name__ for job in jobs[1:] if job.input_columns is not None]:
        raise ProgramError(f"{late[0]} has input_columns, but only the first job of a chain reads the input")


def check(job: object) -> None:
    """Raises ProgramError for an ill-formed job."""
    if isinstance(job, type) and issubclass(job, Job):
        raise ProgramError(f"a job is an instance: write {job.__name__}(), not {job.__name__}")
    if isinstance(job, TaskJob):
        return
    name = type(job).__name__
    if not isinstance(job, MapReduce | BatchMapReduce):
        raise ProgramError(f"{name} is not a newt.MapReduce, newt.BatchMapReduce or newt.Streaming")
    if (wanted := job.input_columns) is not None and not (isinstance(wanted, list | tuple) and _are_names(wanted)):
        raise ProgramError(f"{name}.input_columns must be a list of different names, not {wanted!r}")
    methods = {method: getattr(job, method, None) for method in ("map", "reduce", "combine", "setup")}
    if methods["map"] is None:
        raise ProgramError(f"{name} has no map method")
    if methods["reduce"] is None:
        if methods["combine"] is not None:
            raise ProgramError(f"{name} has combine but no reduce")
        if callable(getattr(job, "reducer", None)):
            raise ProgramError(f"{name} has a method reducer, which would never run; name it reduce")
    elif isinstance(job, BatchMapReduce):
        _check_key(name, job)
    mapped, reduced = (["batch"], ["table"]) if isinstance(job, BatchMapReduce) else (["record"], ["key", "values"])
    for method, parameters in {"map": mapped, "reduce": reduced, "combine": reduced, "setup": []}.items():
        if methods[method] is not None:
            _check_method(f"{name}.{method}", methods[method], parameters)


def _check_key(name: str, job: BatchMapReduce) -> None:
    if not isinstance(job.key, Sequence) or not _are_names(key_columns(job)):
        raise ProgramError(f"{name}.key must be a column's name or a list of different names, not {job.key!r}")


def _are_names(columns: Sequence[object]) -> bool:
    return all(isinstance(column, str) for column in columns) and 0 < len(columns) == len(set(columns))


def _check_method(name: str, method: Any, parameters: list[str]) -> None:
    if inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method):
        raise ProgramError(f"{name} cannot be async")
    try:
        inspect.signature(method).bind(*parameters)
    except TypeError:
        raise ProgramError(f"{name} must be a method that takes ({', '.join(['self', *parameters])})") from None
    except ValueError:  # some built-in callables have no signature
        pass
