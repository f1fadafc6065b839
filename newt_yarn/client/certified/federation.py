"""Finding a job's clouds, and introducing their masters to each other.

No one cloud is believed about which job this is. The submitter keeps a receipt: at the top of a local
job's directory, or under `~/.newt/receipts` for a job on clusters. Without it, t + 1 clouds must agree.
They must also agree on all that the client acts on and the manifest does not sign, such as the options.
"""

import hashlib
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from newt_yarn.client import staging
from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.parallel import in_parallel
from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import ClusterError
from newt_yarn.storage import StoredPath, documents, is_url, locate
from newt_yarn.storage.jobdir import Introduction, JobDir
from newt_yarn.voting.manifest import SignedManifest

_ANSWER_S = 10.0
_LAUNCHES_AHEAD = 100
"""A sound cloud is ahead of the others only by the resumptions that they missed."""
_INTRODUCED_BYTES = 16 << 10


class Member(msgspec.Struct, frozen=True):
    job_dir: str
    """A URL, or a local cloud's folder within the job's."""
    cluster: Cluster | None


class Receipt(msgspec.Struct, frozen=True):
    job_id: bytes
    members: list[Member]


class Found(NamedTuple):
    job_dir: str
    clouds: dict[int, CloudJob]
    manifest: SignedManifest | None
    notes: list[str]

    def witness(self) -> CloudJob:
        """A cloud whose stored job can be believed, because no t clouds could have made it up."""
        t = self.manifest.unchecked().t if self.manifest else 0
        if not (clouds := _vouched_for(self.clouds, t)):
            why = f"{t + 1} of the job's {2 * t + 1} clouds must hold the same job, and fewer that do can be reached"
            raise ClusterError("\n".join([why, *self.notes]))
        return next(iter(clouds.values()))


def receipt_file(job_dir: JobDir) -> StoredPath:
    if not is_url(str(job_dir)):
        return job_dir.clouds_file
    return locate(f"~/.newt/receipts/{hashlib.sha256(job_dir.root.path.encode()).hexdigest()[:32]}.json")


def find(given: str, clusters: list[Cluster]) -> Found:
    first = next(iter(clusters), None)
    place = staging.place_job_dir(given, "", first)
    is_copy = not is_url(str(place)) and (place / "job.json").exists()  # of one cloud's directory, if of a voted job
    receipt = None if is_copy else _read(receipt_file(place))
    if receipt and is_url(str(place)) and str(place) not in [member.job_dir for member in receipt.members]:
        receipt = None  # another job, at the same path on another cluster
    members = receipt.members if receipt else None
    if members is None and len(clusters) > 1:
        members = [Member(str(staging.place_job_dir(place.root.path, "", one)), one) for one in clusters]
    if members is None and is_url(str(place)) and (stored := _read(place.clouds_file)):
        members = stored.members
    if members is None:
        only = CloudJob.open(place, first)
        manifest = SignedManifest.read(place) if only.job.is_certified else None
        return Found(str(place), {only.job.cloud: only}, manifest, [])

    def open_member(member: Member) -> tuple[CloudJob, SignedManifest]:
        from newt_yarn.voting import keys

        conf = member.cluster.hadoop_conf if member.cluster else None
        own = JobDir(locate(member.job_dir, conf) if is_url(member.job_dir) else place / member.job_dir)
        cloud, signed = CloudJob.open(own, None), SignedManifest.read(own)
        keys.open_manifest(signed)
        cloud.launch = replace(cloud.launch, cluster=member.cluster)  # not what the cloud says of itself
        return cloud, signed

    opened, errors = in_parallel(open_member, dict(enumerate(members)), _ANSWER_S)
    notes = [f"cloud {number} cannot be reached: {error}" for number, error in errors.items()]
    ids = Counter(manifest.job_id for _, manifest in opened.values())
    job_id = receipt.job_id if receipt else next((one for one, n in ids.items() if 2 * n > len(members)), None)
    agreeing = {number: both for number, both in opened.items() if both[1].job_id == job_id}
    if not agreeing:
        raise ClusterError("\n".join([f"too few of the job's {len(members)} clouds hold the same manifest", *notes]))
    notes += [f"cloud {number} holds another job's manifest" for number in opened.keys() - agreeing.keys()]
    clouds = {number: cloud for number, (cloud, _) in agreeing.items()}
    manifest = next(iter(agreeing.values()))[1]
    kept = _vouched_for(clouds, manifest.unchecked().t) or clouds  # even one cloud can show a certified result
    notes += [f"cloud {number} is left out: its stored job is unlike the others'" for number in clouds.keys() - kept]
    return Found(str(place), kept, manifest, notes)


def _vouched_for(clouds: dict[int, CloudJob], t: int) -> dict[int, CloudJob]:
    """The clouds that hold the same job, if there are more than t of them."""
    for terms in map(_terms, clouds.values()):
        if len(same := {number: cloud for number, cloud in clouds.items() if _terms(cloud) == terms}) > t:
            limit = sorted(cloud.launch.number for cloud in same.values())[-t - 1] + _LAUNCHES_AHEAD
            same = {number: cloud for number, cloud in same.items() if cloud.launch.number <= limit}
            return same if len(same) > t else {}
    return {}


def _terms(cloud: CloudJob) -> tuple[object, ...]:
    """What the submitter gave to every cloud alike."""
    job, launch = cloud.job, cloud.launch
    return job.kind, job.options, job.state, job.cwd, job.variables, launch.code, launch.installed, launch.sources


def introduce(clouds: dict[int, CloudJob], count: int) -> int:
    """Leaves every listening master's beacon with all clouds. Gives the number of those masters."""
    masters, _ = in_parallel(lambda cloud: cloud.place.master(cloud.launch.number), clouds, _ANSWER_S)
    beacons = [found[1].beacon for found in masters.values() if found and len(found[1].beacon) <= _INTRODUCED_BYTES]
    absent = sorted(set(range(count)) - clouds.keys())

    def leave(cloud: CloudJob) -> None:
        introduction = Introduction(cloud.launch.number, beacons, absent)
        place = cloud.place / f"peers-{hashlib.sha256(msgspec.json.encode(introduction)).hexdigest()[:16]}.json"
        with suppress(FileExistsError):
            if not place.exists():
                documents.write(place, introduction)

    if 2 * len(beacons) > count:
        in_parallel(leave, clouds, _ANSWER_S)
    return len(beacons)


def rendezvous(clouds: dict[int, CloudJob], count: int, patience_s: float) -> None:
    """Returns once n - t masters' addresses are in every reachable job directory. Later masters dial those."""
    if any(cloud.launch.staged for cloud in clouds.values()):
        return  # no master runs yet; whoever attaches will introduce them
    began = time.monotonic()
    while 2 * (listening := introduce(clouds, count)) <= count:
        if (waited_s := time.monotonic() - began) > patience_s:
            raise ClusterError(
                f"only {listening} of {count} masters had started after {patience_s:g} s (see allocation_timeout)"
            )
        time.sleep(min(0.02 + waited_s / 50, 0.5))


def _read(place: StoredPath) -> Receipt | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return documents.read(place, Receipt)
    return None
