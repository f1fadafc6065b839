"""`newt verify`: checks a finished job again, from what is stored."""

from newt_yarn.client import api
from newt_yarn.client.certified.handle import CertifiedHandle
from newt_yarn.errors import InputError, IntegrityError, storage_errors
from newt_yarn.report import Report


@storage_errors()
def verify(job_dir: str, *, on: str | None = None, output: str | None = None) -> Report:
    """Raises IntegrityError unless the signatures, the certificates and every copy of the output are right."""
    handle = api.attach(job_dir, on=on)
    if not isinstance(handle, CertifiedHandle):
        raise InputError(
            f"{job_dir} was not voted on, so it has no certificates; its digests are checked when it is read"
        )
    certified = handle.certified()
    if certified.damage:
        raise IntegrityError("; ".join(certified.damage))
    certified.require_complete()
    certified.code()
    outputs, manifest = certified.audit(output), certified.manifest
    about = {"job_id": handle.job_id.hex(), "t": manifest.t, "f": manifest.f, "notes": handle.notes}
    return certified.fields(output) | about | {"outputs": outputs}
