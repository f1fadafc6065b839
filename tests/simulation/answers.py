"""What the tasks of a simulated MapReduce job make. An output is a hash of all that its task read."""

import hashlib
from functools import lru_cache

from newt_yarn.mapreduce import parts
from newt_yarn.mapreduce.outcomes import Part, Stored
from newt_yarn.mapreduce.plan import Piece, Plan, Stage
from newt_yarn.protocol.voting_pb2 import Outcome

RIGHT = b""
WRONG = b"the lie that all liars agree on"
BUG = Outcome(error="ProgramError", place="job.py:1").SerializeToString()


def plan_of(maps, reducers):
    """`reducers` has a number for each stage of the chain, and 0 for a map-only one."""
    splits, stages = [[Piece(0, offset, 1)] for offset in range(maps)], []
    for count in reducers:
        stages.append(Stage(maps, count))
        maps = count or maps
    return Plan([], splits, stages, "utf-8", "text")


def value_of(outcome):
    """What a task that reads this outcome depends on."""
    return outcome.root or outcome.files[0].sha256


@lru_cache(4096)
def execute(task, writes_part, inputs, variant):
    """The outcome, and the content of its file if it has one. All contents are equally long."""
    content = hashlib.sha256(b"%d" % task + b"".join(inputs) + variant).digest()
    if not writes_part:
        return Outcome(root=content, length=1).SerializeToString(), b""
    part = Part({f"part-{task:05}": Stored(len(content), hashlib.sha256(content).digest())}, 1)
    return parts.to_outcome(part).SerializeToString(), content
