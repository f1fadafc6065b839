"""Ed25519 keys: one for each cloud, and one with which the client signs the manifest."""

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from newt_yarn.errors import IntegrityError
from newt_yarn.protocol.voting_pb2 import Signed
from newt_yarn.voting.manifest import Cloud, Manifest, SignedManifest

VOTE, BEACON = b"newt vote 1\n", b"newt beacon 1\n"


def sign_manifest(manifest: Manifest) -> SignedManifest:
    """The key is used once, so that nobody can sign another manifest with it."""
    key, body = Ed25519PrivateKey.generate(), msgspec.json.encode(manifest)
    return SignedManifest(msgspec.Raw(body), key.public_key().public_bytes_raw(), key.sign(body))


def open_manifest(signed: SignedManifest) -> Manifest:
    try:
        Ed25519PublicKey.from_public_bytes(signed.signer).verify(signed.signature, bytes(signed.body))
    except (InvalidSignature, ValueError):
        raise IntegrityError("the job's manifest does not match its signature") from None
    return signed.unchecked()


def new_key() -> tuple[bytes, bytes]:
    """A cloud's private and public signing keys."""
    key = Ed25519PrivateKey.generate()
    return key.private_bytes_raw(), key.public_key().public_bytes_raw()


class Keyring:
    """The public keys of a job's clouds; and in a master, its own cloud's private one."""

    def __init__(self, job_id: bytes, clouds: list[Cloud], own: tuple[int, bytes] | None = None) -> None:
        self.job_id = job_id
        self._public = [Ed25519PublicKey.from_public_bytes(cloud.key) for cloud in clouds]
        self._own = (own[0], Ed25519PrivateKey.from_private_bytes(own[1])) if own else None

    def sign(self, kind: bytes, body: bytes) -> Signed:
        assert self._own
        cloud, key = self._own
        return Signed(cloud=cloud, body=body, signature=key.sign(kind + self.job_id + body))

    def is_genuine(self, kind: bytes, signed: Signed) -> bool:
        try:
            self._public[signed.cloud].verify(signed.signature, kind + self.job_id + signed.body)
        except (InvalidSignature, IndexError):
            return False
        return True
