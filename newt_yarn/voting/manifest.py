"""The signed description of a job. Its digest is the job's id, which every vote's signature covers."""

import hashlib
from collections.abc import Iterable
from typing import Any

import msgspec

from newt_yarn.errors import IntegrityError
from newt_yarn.mapreduce.plan import Plan
from newt_yarn.storage import documents
from newt_yarn.storage.jobdir import JobDir
from newt_yarn.voting.quorum import Quorum


class Cloud(msgspec.Struct, frozen=True):
    name: str
    key: bytes
    certificate: bytes
    """For TLS between gateways."""


class Manifest(msgspec.Struct, frozen=True):
    nonce: str
    code: str
    """SHA-256 over the job's code and initial state."""
    plan: Plan | None
    """None for a BSP program."""
    output: str | None
    t: int
    f: int
    clouds: list[Cloud]

    @property
    def quorum(self) -> Quorum:
        return Quorum(self.t, self.f)


def code_digest(archive: bytes, state: Iterable[Any]) -> str:
    digest = hashlib.sha256(hashlib.sha256(archive).digest())
    for part in state:
        digest.update(part)
    return digest.hexdigest()


class SignedManifest(msgspec.Struct, frozen=True):
    body: msgspec.Raw
    signer: bytes
    signature: bytes

    @classmethod
    def read(cls, job_dir: JobDir) -> "SignedManifest":
        return documents.read(job_dir.manifest_file, cls)

    @property
    def job_id(self) -> bytes:
        return hashlib.sha256(self.signer + bytes(self.body)).digest()

    def unchecked(self) -> Manifest:
        try:
            return msgspec.json.decode(self.body, type=Manifest)
        except msgspec.DecodeError as error:
            raise IntegrityError(f"the job's manifest is damaged: {error}") from None
