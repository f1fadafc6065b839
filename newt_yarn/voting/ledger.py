"""The votes that one party has accepted, and the certificates that they add up to.

Invariants:

- Every vote here is signed by its cloud's key, for this job.
- A certificate is f + 1 votes for one task, input and outcome, from t + 1 clouds, with at most
  `Quorum.cap` from each cloud and each of those from another host.
- A cloud can make the ledger keep only `Quorum.attempts` votes for a task and launch. A whole
  certificate is accepted even so, or a liar could crowd its own good vote out of a peer's ledger.
- With f > 0 a certificate is never replaced. With f = 0 a vote is a certificate and the last one holds:
  a job that is not deterministic gives another outcome when a lost one is made again.
"""

from typing import NamedTuple

from google.protobuf.message import DecodeError

from newt_yarn.protocol.voting_pb2 import Bundle, Outcome, Signed, Vote
from newt_yarn.voting.keys import VOTE, Keyring
from newt_yarn.voting.quorum import Quorum, Voter

VOTE_LIMIT_BYTES = 64 << 10


class Forged(Exception):
    """No honest party would have sent this."""


class Ballot(NamedTuple):
    signed: Signed
    vote: Vote

    @property
    def voter(self) -> Voter:
        return self.signed.cloud, self.vote.host


class Certificate(NamedTuple):
    outcome: bytes
    ballots: list[Ballot]


class Ledger:
    def __init__(self, quorum: Quorum, keyring: Keyring, tasks: int, launch: int) -> None:
        self.quorum = quorum
        self.log: list[tuple[Bundle, object]] = []
        """What was accepted, in order, each with its origin. Peers and storage are sent this."""
        self.conflict: tuple[Certificate, Certificate] | None = None
        self._keyring = keyring
        self._tasks = tasks
        self._launch = launch
        self._ballots: dict[int, list[Ballot]] = {}
        self._certificates: dict[tuple[int, bytes], Certificate] = {}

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
        if not whole and not (fresh and self._has_room(fresh[0], kept)):
            return None
        if not own and not all(self._keyring.is_genuine(VOTE, one.signed) for one in fresh):
            raise Forged("a vote with a wrong signature")
        self._ballots[task] = kept = kept + fresh
        agreeing = [one for one in kept if _subject(one) == subject]
        if self.quorum.missing(one.voter for one in agreeing) or (known and known.outcome == outcome):
            self.log.append((Bundle(votes=[one.signed for one in ballots]), origin))
            return task
        certificate = Certificate(outcome, self._fewest(agreeing))
        if known and self.quorum.f:
            if self.conflict:
                return None
            self.conflict = known, certificate
        else:
            self._certificates[task, input_id] = certificate
        self.log.append((Bundle(votes=[one.signed for one in certificate.ballots]), origin if whole else None))
        return task

    def _parsed(self, signed: Signed) -> Ballot:
        if len(signed.body) > VOTE_LIMIT_BYTES or signed.cloud >= self.quorum.clouds:
            raise Forged("a vote that is too large, or of no cloud")
        try:
            vote = Vote.FromString(signed.body)
            Outcome.FromString(vote.outcome)
        except DecodeError:
            raise Forged("a vote that cannot be read") from None
        if vote.task >= self._tasks:
            raise Forged("a vote on no task")
        return Ballot(bare(signed), vote)

    def _has_room(self, ballot: Ballot, kept: list[Ballot]) -> bool:
        cloud, launch = ballot.signed.cloud, ballot.vote.launch
        used = sum((one.signed.cloud, one.vote.launch) == (cloud, launch) for one in kept)
        return launch <= self._launch and used < self.quorum.attempts

    def _fewest(self, agreeing: list[Ballot]) -> list[Ballot]:
        """Exactly f + 1 of them that still make a certificate."""
        chosen = list(agreeing)
        for ballot in reversed(agreeing):
            rest = [one for one in chosen if one is not ballot]
            if not self.quorum.missing(one.voter for one in rest):
                chosen = rest
        return chosen


def bare(signed: Signed) -> Signed:
    """A copy to keep. The original holds on to the message that it came in, and to any padding that a relay added."""
    return Signed(cloud=signed.cloud, body=signed.body, signature=signed.signature)


def _subject(ballot: Ballot) -> tuple[int, bytes, bytes]:
    return ballot.vote.task, ballot.vote.input, ballot.vote.outcome
