"""Signs a job's manifest, and submits the job to each of its clouds."""

import secrets
import threading
from functools import partial
from typing import Any

from msgspec.structs import replace

from newt_yarn.client import cloud, launching, staging
from newt_yarn.client.certified import federation
from newt_yarn.client.certified.handle import CertifiedHandle
from newt_yarn.client.parallel import in_parallel
from newt_yarn.client.result import remember
from newt_yarn.clusters.config import Cluster
from newt_yarn.mapreduce.plan import Plan
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.options import Options
from newt_yarn.protocol import credentials
from newt_yarn.storage import blobs, documents
from newt_yarn.storage.jobdir import JobDir, Kind
from newt_yarn.voting import keys
from newt_yarn.voting.manifest import Cloud, Manifest, code_digest
from newt_yarn.voting.quorum import Quorum


def members_of(options: Options, clusters: list[Cluster]) -> tuple[Quorum, list[Cluster | None]]:
    """A local cloud has no cluster."""
    quorum = Quorum.of(len(clusters) or options.clouds or 1, options.faults)
    return quorum, [*clusters] or [None] * quorum.clouds


def submit(
    work: Any,
    plan: Plan | None,
    options: Options,
    clusters: list[Cluster],
    containers: int,
    created: float,
    variables: dict[str, str] | None = None,
) -> CertifiedHandle:
    """`containers` is how many an active cloud requests at once."""
    quorum, members = members_of(options, clusters)
    options = replace(options, faults=quorum.f)
    surveyed, found, state = staging.capture(work)
    packed, name = staging.pack(surveyed, found), options.name or surveyed.kind.__name__
    remember(packed.digest, surveyed)
    kind: Kind = "mapreduce" if plan else "bsp"
    inputs = [source.name for source in plan.sources] if plan else options.input
    pems, signers = [credentials.generate() for _ in members], [keys.new_key() for _ in members]
    clouds = [
        Cloud(member.name if member else f"cloud-{number}", signers[number][1], pems[number][1])
        for number, member in enumerate(members)
    ]
    digest = code_digest(packed.archive, blobs.frame(state))
    signed = keys.sign_manifest(
        Manifest(secrets.token_hex(16), digest, plan, options.output, quorum.t, quorum.f, clouds)
    )
    top, places = _places(options.job_dir, name, members)
    named = [str(place) if member else place.root.name for place, member in zip(places, members, strict=True)]
    receipt = federation.Receipt(signed.job_id, list(map(federation.Member, named, members)))

    def submit_to(number: int) -> None:
        place, cluster = places[number], members[number]
        job, uploads = staging.describe(kind, name, options, packed, state, inputs, place, cluster, pems[number])
        uploads.append(partial(place.signing_key_file.create, [signers[number][0]]))
        uploads.append(partial(documents.write, place.manifest_file, signed))
        if quorum.t and cluster:
            uploads.append(partial(documents.write, place.clouds_file, receipt))
        launch = replace(
            staging.first_launch(place, packed, options, cluster, created), tasks=len(Tasks(plan)) if plan else 0
        )
        launch = replace(
            launch, containers=containers if quorum.is_active(number) else 0, hosts=quorum.share(number) or 1
        )
        job = replace(job, cloud=number, variables=job.variables | (variables or {}))
        submitted = launching.submit(place, job, launch, uploads)
        with deciding:
            if not closed:
                started[number] = submitted
                return
        _withdraw(submitted)  # the job has gone on, or been given up, without this cloud

    started: dict[int, cloud.CloudJob] = {}
    deciding, closed = threading.Lock(), False
    if quorum.t and not clusters:
        top.create(None)
    try:
        try:
            _, errors = in_parallel(submit_to, dict(enumerate(range(quorum.clouds))))
        finally:
            with deciding:
                closed = True
        reached = dict(sorted(started.items()))
        handle = CertifiedHandle(
            federation.Found(str(places[min(reached, default=0)] if clusters else top), reached, signed, [])
        )
        if quorum.t and reached:
            (kept := federation.receipt_file(top)).parent.mkdir(parents=True)
            kept.delete()
            documents.write(kept, receipt)
        handle.restarted(reached, {number: error for number, error in errors.items() if number not in reached})
    except BaseException:
        in_parallel(_withdraw, started)
        if quorum.t and not clusters:
            top.root.delete()
        raise
    return handle


def _withdraw(submitted: cloud.CloudJob) -> None:
    submitted.cancel()
    submitted.place.root.delete()


def _places(given: str | None, name: str, members: list[Cluster | None]) -> tuple[JobDir, list[JobDir]]:
    """The job's directory, and each cloud's."""
    top = staging.place_job_dir(given, name, members[0])
    if len(members) == 1:
        return top, [top]
    if members[0] is None:
        return top, [JobDir(top / f"cloud-{number}") for number in range(len(members))]
    return top, [staging.place_job_dir(top.root.path, name, member) for member in members]
