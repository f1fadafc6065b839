"""The job to check, when it is given by its directory."""

import tempfile
from pathlib import Path
from typing import Any

from newt_yarn.client import api
from newt_yarn.client.certified.handle import CertifiedHandle
from newt_yarn.client.result import load
from newt_yarn.options import Options
from newt_yarn.protocol.control_pb2 import Blob
from newt_yarn.shipping import snapshot
from newt_yarn.storage import blobs, locate


def stored_job(job_dir: str, on: str | None) -> tuple[Any, Options, str]:
    """The program or list of jobs, the options and the working folder of an earlier submission."""
    found = api.find(job_dir, on)
    cloud, handle = found.witness(), api.handle_of(found)
    if isinstance(handle, CertifiedHandle):
        archive, state = handle.certified().code()
    else:
        archive, state = cloud.place.read_code(cloud.launch.code), cloud.place.state_file.read()
    with tempfile.NamedTemporaryFile() as own:
        Path(own.name).write_bytes(state)
        parts = blobs.read(locate(own.name), Blob(length=len(state), digest=cloud.job.state.digest))
    return snapshot.restore(parts, load(archive).codec), cloud.job.options, cloud.job.cwd
