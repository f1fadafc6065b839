"""`newt verify`: checks a finished job again, from what is stored."""

from typing import Any

from newt_yarn.client import api
from newt_yarn.client.mapreduce_handle import MapReduceHandle
from newt_yarn.errors import InputError, IntegrityError, storage_errors
from newt_yarn.mapreduce import parts
from newt_yarn.report import Report
from newt_yarn.storage import StoredPath, is_url, locate


@storage_errors()
def verify(job_dir: str, *, on: str | None = None, output: str | None = None) -> Report:
    """Raises IntegrityError unless the signatures, the certificates and every copy of the output are right."""
    handle = api.attach(job_dir, on=on)
    if not isinstance(handle, MapReduceHandle):
        raise InputError(f"{job_dir} is a BSP job, which has no certificates; its digests are checked when it is read")
    certified = handle.certified()
    if certified.damage:
        raise IntegrityError("; ".join(certified.damage))
    certified.require_complete()
    handle.cloud_with_the_code()
    named = output or certified.manifest.output
    is_copy = not is_url(handle.job_dir) and any(cloud.launch.cluster for cloud in handle.clouds.values())
    folders: list[StoredPath] = [] if output else list(certified.published().values())
    if named and not folders:
        if is_copy and is_url(named) and not output:
            raise InputError(f"the output is at {named}; give a local copy of it with --output")
        folders = [locate(named, next(iter(handle.clouds.values())).hadoop_conf)]
    if folders and not (folders := [folder for folder in folders if folder.exists()]):
        raise IntegrityError(f"the output {named} is not there; if it has moved, give --output")
    for folder in folders:
        certified.check_output(folder)
    for file in certified.files:
        if not (folders and parts.is_visible(file)):
            certified.right_copy(file)
    manifest = certified.manifest
    about: dict[str, Any] = {"job_id": handle.job_id.hex(), "t": manifest.t, "f": manifest.f, "notes": handle.notes}
    return certified.fields() | about | {"result": certified.result(named), "outputs": list(map(str, folders))}
