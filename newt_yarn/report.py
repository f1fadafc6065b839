"""The report of a job: the dict that `--json` prints."""

import dataclasses
import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import msgspec

from newt_yarn import errors
from newt_yarn.protocol.control_pb2 import Shard
from newt_yarn.protocol.voting_pb2 import Outcome

Report = dict[str, Any]

VERSION = 1
LIVE = frozenset({"phase", "rate", "figures", "checkpoint_age_s", "containers", "links"})
"""Fields that only a running job has."""

_FIGURES = 20
_PREVIEW_ITEMS = 1000
_PREVIEW_CHARACTERS = 2000
_PREVIEW_DEPTH = 20


def new(state: str, job_dir: str | None, error: errors.NewtError | None = None, **fields: Any) -> Report:
    kind = type(error).__name__ if error else None
    return {
        "version": VERSION,
        "state": state,
        "job_dir": job_dir,
        "result": None,
        "error": f"{kind}: {error}" if error else None,
        "error_type": kind,
        "seconds": seconds(0, 0, 0),
        "counters": {},
    } | fields


def state_of(error: errors.NewtError | None) -> str:
    return "undecided" if isinstance(error, errors.UndecidedError) else "failed" if error else "finished"


class _Phase(msgspec.Struct):
    name: str
    tasks: int
    done: int


class _Seconds(msgspec.Struct):
    startup: float
    compute: float
    total: float


class _Shape(msgspec.Struct):
    """The fields that a client computes with."""

    state: Literal["running", "finished", "failed", "undecided", "cancelled", "interrupted"]
    error: str | None
    error_type: str | None
    seconds: _Seconds
    phases: list[_Phase] = []
    figures: dict[str, Any] = {}
    executions: int = 0
    ranks: int = 0
    checkpoint_age_s: float | None = None
    containers: list[dict[str, Any]] = []
    supersteps: int = 0
    recoveries: int = 0
    rate: float | None = None
    checkpoint_superstep: int | None = None
    local_maps: int = 0
    disputes: int = 0
    digest_bytes: int = 0
    beacon_bytes: int = 0
    repair_bytes: int = 0
    relayed_bytes: int = 0


def checked(claimed: Report) -> Report:
    """A report from a master that may be lying. It cannot make the client stumble."""
    try:
        msgspec.convert(claimed, _Shape)
    except msgspec.ValidationError as error:
        raise errors.IntegrityError(f"its report is malformed: {error}") from None
    return claimed


def completed(saved: Report) -> Report:
    """A MapReduce job's saved report, with the fields that those of release 0.1.0 lack."""
    t = len(saved.get("clouds", ())) // 2
    return {"t": t, "f": t, "local": "://" not in saved["job_dir"]} | saved


def seconds(created: float, computing_since: float, now: float) -> dict[str, float]:
    startup, compute = max(0.0, (computing_since or now) - created), max(0.0, now - (computing_since or now))
    return {"startup": round(startup, 4), "compute": round(compute, 4), "total": round(startup + compute, 4)}


def error_of(report: Report) -> errors.NewtError:
    """The exception for a job that did not finish. It carries the report."""
    kind = report["error_type"] or errors.NewtError.__name__
    text = report["error"] or f"the job is {report['state']}; go on with `newt resume JOB_DIR`"
    error = errors.BY_NAME.get(kind, errors.NewtError)(text.removeprefix(f"{kind}: "))
    error.report = report
    return error


def counters(counted: Iterable[Shard | Outcome]) -> dict[str, int]:
    total = Counter[str]()
    for one in counted:
        total.update(json.loads(one.counters or "{}"))
    return dict(sorted(total.items()))


def result(shards: Sequence[Shard]) -> Any:
    """The lowest rank's summary, if a rank gave one, and otherwise every rank's value."""
    summary = next((shard.summary for shard in shards if shard.summary), None)
    return json.loads(summary) if summary else [json.loads(shard.preview) for shard in shards]


def merged_figures(known: dict[str, Any], figures: str) -> dict[str, Any]:
    """What `context().progress` has shown, with some more, as JSON, taken in."""
    decoded = json.loads(figures)
    return dict(list((known | (decoded if isinstance(decoded, dict) else {})).items())[-_FIGURES:])


def last_words(failure: str) -> str:
    """One line for a failure: of a traceback, the exception and where it happened."""
    if "Traceback (most recent call last)" in failure and "; it wrote:" not in failure:
        return " ".join(failure.splitlines()[-2:])
    return failure.partition("; it wrote:")[0]


def to_json(value: Any, items: int = _PREVIEW_ITEMS) -> str:
    """Strict JSON for any value. What is too large, or has no JSON form, is described instead."""
    budget = items

    def convert(found: Any, depth: int) -> Any:
        nonlocal budget
        if hasattr(found, "tolist") and isinstance(shape := getattr(found, "shape", None), tuple):
            if math.prod(shape) > budget:
                return f"<{type(found).__name__} of shape {shape}>"
            found = found.tolist()
        if dataclasses.is_dataclass(found) and not isinstance(found, type):
            found = {field.name: getattr(found, field.name, None) for field in dataclasses.fields(found)}
        if found is None or (isinstance(found, int) and found.bit_length() < 4096):
            return found
        if isinstance(found, float):
            return found if math.isfinite(found) else str(found)
        if isinstance(found, str) and len(found) <= _PREVIEW_CHARACTERS:
            budget -= len(found) // 20
            return found.encode(errors="backslashreplace").decode()
        if not isinstance(found, Mapping | list | tuple | set | frozenset | str | bytes):
            return f"<{type(found).__name__}>"
        if isinstance(found, str | bytes) or len(found) > budget or depth > _PREVIEW_DEPTH:
            return f"<{type(found).__name__} of length {len(found)}>"
        budget -= len(found)
        if isinstance(found, Mapping):
            return {str(convert(key, depth + 1)): convert(item, depth + 1) for key, item in found.items()}
        return [convert(item, depth + 1) for item in found]

    return json.dumps(convert(value, 0))
