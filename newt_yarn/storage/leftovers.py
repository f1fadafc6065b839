"""What may be removed from a job directory, and when.

Only names that newt-yarn itself makes are ever listed, and never one that holds the job's output: a user
may keep anything else there.
"""

import re
from collections.abc import Iterable

from newt_yarn.storage import StoredPath, is_url, locate
from newt_yarn.storage.jobdir import Job, JobDir, Launch

_SCRATCH = re.compile(r"scratch-\d+|\.draft-[0-9a-f]+")
_OWN = re.compile(
    r"gen-\d+|code-[0-9a-f]+\.zip|(job|manifest|clouds|launch(ed)?-\d+|peers-[0-9a-f]+)\.json"
    r"|credentials\.pem|signing\.key|skein\.(crt|pem)|initial\.state|master\.log"
)


def scratch(job_dir: JobDir, job: Job) -> list[StoredPath]:
    """What nothing needs once the job's processes have gone."""
    return _places(job_dir, job, filter(_SCRATCH.fullmatch, job_dir.root.list()))


def spent(job_dir: JobDir, job: Job, launch: Launch) -> list[StoredPath]:
    """What only a job that has not finished needs. Its checkpoints went with its last commit."""
    names = {"inputs", "files"} if launch.cluster else set()  # a local job works, and may write, in files/
    if not job_dir.manifest_file.exists():  # certificates vouch for the initial state
        names.add(job_dir.state_file.name)
    return _places(job_dir, job, names.intersection(job_dir.root.list()))


def drop_spent(job_dir: JobDir, job: Job, launch: Launch) -> None:
    for place in spent(job_dir, job, launch):
        place.delete()


def everything(job_dir: JobDir, job: Job, launch: Launch) -> list[StoredPath]:
    """The small documents come last, so that a removal that is cut short has freed the room."""
    names = set(filter(_OWN.fullmatch, job_dir.root.list()))
    names |= {place.name for place in (*scratch(job_dir, job), *spent(job_dir, job, launch))}
    if (files := job_dir / "files").exists() and set(files.files(hidden=("__pycache__",))) <= set(job.files):
        names.add(files.name)
    return sorted(_places(job_dir, job, names), key=lambda place: place.name.endswith(".json"))


def _places(job_dir: JobDir, job: Job, names: Iterable[str]) -> list[StoredPath]:
    output = job.options.output or ""
    path = "/" + output.partition("://")[2].partition("/")[2] if is_url(output) else output and locate(output).path
    return [job_dir / name for name in sorted(names) if not f"{path}/".startswith(f"{(job_dir / name).path}/")]
