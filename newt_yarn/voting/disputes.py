"""Who said what."""

import hashlib
from typing import Any

from newt_yarn.errors import InputError, NewtError, ProgramError, UndecidedError
from newt_yarn.protocol.voting_pb2 import Outcome
from newt_yarn.voting import stretches
from newt_yarn.voting.course import Course
from newt_yarn.voting.ledger import Ballot, Ledger


def losers(course: Course, ledger: Ledger, task: int) -> list[Ballot]:
    """The votes against a task's certified outcome."""
    certificate, input_id = course.certified.get(task), course.input_of(task)
    if certificate is None or input_id is None or not ledger.quorum.f:
        return []
    return [ballot for ballot in ledger.ballots(task, input_id) if ballot.vote.outcome != certificate.outcome]


def describe_loss(course: Course, task: int, ballot: Ballot) -> dict[str, Any]:
    lost, won = Outcome.FromString(ballot.vote.outcome), course.outcome(task)
    if lost.error:
        cause = f"it failed with {lost.place or lost.error}"[:200]
    else:
        cause = "it read a different copy of the input" if lost.read != won.read else "it gave a different output"
    loss = {"task": course.name(task), "cloud": ballot.signed.cloud, "host": ballot.vote.host[:200], "cause": cause}
    return loss | _differing_ranks(ballot, lost, won) if lost.ranks and won.ranks else loss


def _differing_ranks(ballot: Ballot, lost: Outcome, won: Outcome) -> dict[str, Any]:
    """A wrong bit spreads with a rank's messages, so by the end of a stretch others may differ too."""
    size = stretches.RANK_DIGEST_BYTES
    ranks = [
        at // size for at in range(0, len(won.ranks), size) if lost.ranks[at : at + size] != won.ranks[at : at + size]
    ]
    hosts = stretches.hosts_in(ballot.vote.detail)
    rank, superstep = next(iter(ranks), 0), stretches.superstep_of(won)
    listed = f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:8]))}{' and more' * (len(ranks) > 8)}"
    return {
        "host": hosts.get(str(rank), ballot.vote.host)[:200],
        "rank": rank,
        "ranks": ranks[:100],
        "superstep": superstep,
        "cause": f"the state of {listed} differed at superstep {superstep}",
    }


def who_said_what(ballots: list[Ballot]) -> str:
    lines = []
    for ballot in ballots:
        outcome = Outcome.FromString(ballot.vote.outcome)
        said = f"output {hashlib.sha256(ballot.vote.outcome).hexdigest()[:12]}"
        said = f"error {outcome.place[:200]!r}" if outcome.error else said
        said += f", input {outcome.read.hex()[:12]}" if outcome.read else ""
        lines.append(
            f"  cloud {ballot.signed.cloud}, host {ballot.vote.host[:200]!r}, attempt {ballot.vote.attempt}: {said}"
        )
    return "\n".join(lines)


def certified_error(course: Course) -> NewtError:
    """The error that enough replicas ended with."""
    assert course.failure
    task, certificate = course.failure
    kind = InputError if course.outcome(task).error == InputError.__name__ else ProgramError
    # The traceback is not voted on, so one cloud's word for it is not given out as everybody's.
    told = {ballot.signed.cloud: ballot.vote.detail for ballot in certificate.ballots}
    if len(set(told.values())) == 1:
        return kind(told.popitem()[1])
    return kind("\n".join(f"In cloud {cloud}: {detail}" for cloud, detail in sorted(told.items())))


def conflict_error(course: Course, ledger: Ledger) -> UndecidedError:
    assert ledger.conflict
    ballots = [ballot for certificate in ledger.conflict for ballot in certificate.ballots]
    name = course.name(ballots[0].vote.task)
    return UndecidedError(
        f"{name} has two certified outcomes, so more went wrong than was promised:\n{who_said_what(ballots)}"
    )
