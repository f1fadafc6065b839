"""A keyed hash in place of Ed25519, which would take most of a run's time."""

import hashlib

from newt_yarn.protocol.voting_pb2 import Signed


class HashKeyring:
    """The interface of `Keyring`. A simulated liar signs only through a keyring of its own cloud."""

    def __init__(self, own=None, job_id=b"job"):
        self.job_id = job_id
        self._own = own

    def sign(self, kind, body):
        return Signed(cloud=self._own, body=body, signature=self._signature(self._own, kind, body))

    def is_genuine(self, kind, signed):
        return signed.signature == self._signature(signed.cloud, kind, signed.body)

    def _signature(self, cloud, kind, body):
        return hashlib.blake2b(kind + self.job_id + body, key=b"cloud %d" % cloud).digest()
