"""The votes that one party has accepted, and the certificates that they add up to.

Invariants:

- Every vote here is signed by its cloud's key, for this job.
- A certificate is f + 1 votes for one task, input and outcome, from t + 1 clouds, with at most
  `Quorum.cap` from each cloud and each of those from another host.
- A cloud can make the ledger keep only `Quorum.attempts` votes for a task and launch. A whole
  certificate is accepted even so, or a liar could crowd its own good vote out of a peer's ledger.
- Nor can it fill the memory with large votes: those that are in no certificate's camp share `_UNPROVEN_BYTES`,
  and the others are not much larger than an honest cloud's.
- With f > 0 a certificate is never replaced. With f = 0 a vote is a certificate and the last one holds:
  a job that is not deterministic gives another outcome when a lost one is made again.
"""

import operator
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from google.protobuf.message import DecodeError

from newt_yarn.protocol.voting_pb2 import Bundle, Outcome, Signed, Vote
from newt_yarn.voting.keys import VOTE, Keyring
from newt_yarn.voting.quorum import Quorum, Voter

VOTE_LIMIT_BYTES = 64 << 10
OUTCOME_LIMIT_BYTES = 62 << 10

_SMALL_VOTE_BYTES = 512
_UNPROVEN_BYTES = 32 << 20


class Forged(Exception):
    """No honest party would have sent this."""


class Envelope(NamedTuple):
    """The fields of a Signed."""

    cloud: int
    body: bytes
    signature: bytes


class Statement(NamedTuple):
    """The fields of a Vote."""

    task: int
    input: bytes
    outcome: bytes
    incarnation: int
    launch: int
    attempt: int
    host: str
    seconds: float
    detail: str


_fields_of = operator.attrgetter(*Statement._fields)


class Ballot(NamedTuple):
    """A vote in plain tuples. A protobuf message takes a kilobyte, and would keep any padding that a relay added."""

    signed: Envelope
    vote: Statement

    @property
    def voter(self) -> Voter:
        return self.signed.cloud, self.vote.host


def bundle_of(ballots: Iterable[Ballot]) -> Bundle:
    return Bundle(
        votes=[Signed(cloud=cloud, body=body, signature=signature) for (cloud, body, signature), _ in ballots]
    )


class Certificate(NamedTuple):
    outcome: bytes
    ballots: list[Ballot]


class Ledger:
    def __init__(self, quorum: Quorum, keyring: Keyring, tasks: int | None, launch: int) -> None:
        """Without a number of `tasks`, they come one after another, and none far ahead is kept."""
        self.quorum = quorum
        self.log: list[tuple[list[Ballot], object]] = []
        """What was accepted, in order, each with its origin. Peers and storage are sent this."""
        self.conflict: tuple[Certificate, Certificate] | None = None
        self._keyring = keyring
        self._tasks = tasks
        self._launch = launch
        self._furthest = -1
        self._ballots: dict[int, list[Ballot]] = {}
        self._certificates: dict[tuple[int, bytes], Certificate] = {}
        self._unproven = Counter[int]()
        """For each cloud, the `_excess` of its votes for outcomes with no certificate."""
        self._detail_bytes = max(_SMALL_VOTE_BYTES, _UNPROVEN_BYTES // (tasks or 1))

    def ballots(self, task: int, input_id: bytes) -> list[Ballot]:
        return [ballot for ballot in self._ballots.get(task, ()) if ballot.vote.input == input_id]

    def certificate(self, task: int, input_id: bytes) -> Certificate | None:
        return self._certificates.get((task, input_id))

    def admit(self, bundle: Bundle, origin: object = None, *, own: bool = False) -> int | None:
        """Takes a vote or a certificate, and gives its task if that told the ledger something new."""
        if not 1 <= len(bundle.votes) <= self.quorum.f + 1:
            raise Forged(f"a bundle of {len(bundle.votes)} votes")
        ballots = [self._parsed(signed) for signed in bundle.votes]
        task, input_id, outcome = subject = _subject(ballots[0])
        whole = all(_subject(one) == subject for one in ballots) and not self.quorum.missing(b.voter for b in ballots)
        if len(ballots) > 1 and not whole:
            raise Forged("votes that are no certificate")
        kept, known = self._ballots.get(task, []), self.certificate(task, input_id)
        fresh = [one for one in ballots if all(one.signed != other.signed for other in kept)]
        if whole and known and known.outcome == outcome:
            return None
        if not whole and not (fresh and self._has_room(fresh[0], kept) and (own or self._can_afford(fresh[0], kept))):
            return None
        unchecked = (signed for signed, one in zip(bundle.votes, ballots, strict=True) if one in fresh)
        if not own and not all(self._keyring.is_genuine(VOTE, signed) for signed in unchecked):
            raise Forged("a vote with a wrong signature")
        self._ballots[task] = kept = kept + fresh
        agreeing = [one for one in kept if _subject(one) == subject]
        if self.quorum.missing(one.voter for one in agreeing):
            self._unproven[fresh[0].signed.cloud] += _excess(fresh[0])
            self.log.append((fresh, origin))
            return task
        if known and known.outcome == outcome:
            self.log.append((fresh, origin))
            return task
        for one in agreeing:
            self._unproven[one.signed.cloud] -= 0 if one in fresh else _excess(one)
        certificate = Certificate(outcome, self._fewest(agreeing))
        if known and self.quorum.f:
            if self.conflict:
                return None
            self.conflict = known, certificate
        else:
            self._certificates[task, input_id] = certificate
            self._furthest = max(self._furthest, task)
        self.log.append((certificate.ballots, origin if whole else None))
        return task

    def _parsed(self, signed: Signed) -> Ballot:
        if len(signed.body) > VOTE_LIMIT_BYTES or signed.cloud >= self.quorum.clouds:
            raise Forged("a vote that is too large, or of no cloud")
        try:
            vote = Vote.FromString(signed.body)
            is_error = bool(Outcome.FromString(vote.outcome).error)
        except DecodeError:
            raise Forged("a vote that cannot be read") from None
        if vote.task >= (self._tasks or 2**31):
            raise Forged("a vote on no task")
        if not is_error and len(signed.body) - len(vote.outcome) > self._detail_bytes:
            raise Forged("a vote that is padded")
        return Ballot(Envelope(signed.cloud, signed.body, signed.signature), Statement._make(_fields_of(vote)))

    def _has_room(self, ballot: Ballot, kept: list[Ballot]) -> bool:
        if self._tasks is None and ballot.vote.task > self._furthest + 1:
            return False
        cloud, launch = ballot.signed.cloud, ballot.vote.launch
        used = sum((one.signed.cloud, one.vote.launch) == (cloud, launch) for one in kept)
        return 0 < launch <= self._launch and used < self.quorum.attempts

    def _can_afford(self, ballot: Ballot, kept: list[Ballot]) -> bool:
        """One that completes a certificate always can be, so a cloud that is only far ahead holds nothing up."""
        if not _excess(ballot) or self._unproven[ballot.signed.cloud] + _excess(ballot) <= _UNPROVEN_BYTES:
            return True
        return not self.quorum.missing(one.voter for one in (*kept, ballot) if _subject(one) == _subject(ballot))

    def _fewest(self, agreeing: list[Ballot]) -> list[Ballot]:
        """Exactly f + 1 of them that still make a certificate."""
        chosen = list(agreeing)
        for ballot in reversed(agreeing):
            rest = [one for one in chosen if one is not ballot]
            if not self.quorum.missing(one.voter for one in rest):
                chosen = rest
        return chosen


def _excess(ballot: Ballot) -> int:
    return max(0, len(ballot.signed.body) - _SMALL_VOTE_BYTES)


def _subject(ballot: Ballot) -> tuple[int, bytes, bytes]:
    return ballot.vote.task, ballot.vote.input, ballot.vote.outcome
