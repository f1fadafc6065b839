"""Signed votes for tests of the voting cores."""

from newt_yarn.protocol.voting_pb2 import Bundle, Outcome, Vote
from newt_yarn.voting.keys import VOTE, Keyring, new_key
from newt_yarn.voting.ledger import Ledger
from newt_yarn.voting.manifest import Cloud
from newt_yarn.voting.quorum import Quorum


def outcome(name):
    return Outcome(root=name.encode()).SerializeToString()


class Federation:
    """Clouds with real keys, and the ledger of cloud 0."""

    def __init__(self, t, f, tasks=2):
        self.quorum = Quorum(t, f)
        self._keys = [new_key() for _ in range(self.quorum.clouds)]
        self.ledger = Ledger(self.quorum, self.keyring(0), tasks, 1)

    def keyring(self, cloud, job_id=b"job"):
        clouds = [Cloud(str(number), public, b"") for number, (_, public) in enumerate(self._keys)]
        return Keyring(job_id, clouds, (cloud, self._keys[cloud][0]))

    def signed(self, cloud, said="right", job_id=b"job", **fields):
        vote = Vote(**{"launch": 1, "host": "a", "outcome": outcome(said)} | fields)
        return self.keyring(cloud, job_id).sign(VOTE, vote.SerializeToString())

    def vote(self, cloud, said="right", **fields):
        return self.ledger.admit(Bundle(votes=[self.signed(cloud, said, **fields)]))
