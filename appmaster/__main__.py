"""The master's process. Its supervisor starts it again unless it exits with status 0.

Arguments: the launch file, the pipe on which to show that it is alive, and the number of restarts so far.
"""

import asyncio
import os
import sys
import time
import traceback
from contextlib import suppress

from msgspec.structs import replace

from newt_yarn import processes
from newt_yarn.errors import NewtError
from newt_yarn.storage import StoredPath, documents, kerberos
from newt_yarn.storage.jobdir import Launched, open_launch

from .allocators import Allocator, LocalAllocator, Post
from .loop import Fenced, Master


def _claim(place: StoredPath, application: str) -> Launched:
    """Tells clients which application runs a staged launch. Gives the first claim that was made."""
    if not place.exists():
        with suppress(FileExistsError):
            documents.write(place, Launched(application, started=time.time(), renew_at=kerberos.renewal_time(None)))
    return documents.read(place, Launched)


async def serve(launch_file: str, life: int, restarts: int) -> None:
    launch, job_dir = open_launch(launch_file)

    def allocator(post: Post) -> Allocator:
        if launch.cluster is None:
            return LocalAllocator(job_dir.scratch(launch.number), launch_file, post)
        from .yarn import YarnAllocator

        return YarnAllocator(post, restarted=restarts > 0)

    def show_life() -> None:
        with suppress(BlockingIOError):
            os.write(life, b".")

    if launch.staged:
        claim = _claim(job_dir.launched_file(launch.number), own := os.environ["SKEIN_APPLICATION_ID"])
        if claim.application != own:
            allocator(lambda _: None).close(
                f"this spec was already submitted, as {claim.application}; see `newt resume`"
            )
            return
        launch = replace(launch, created=claim.started)
    if job_dir.last_launch_number() > launch.number:
        return
    if verdict := job_dir.verdict(launch.number):  # YARN retries an application that did not succeed
        allocator(lambda _: None).close(None if verdict["state"] == "finished" else verdict["error"] or "cancelled")
        return
    with suppress(Fenced):
        await Master(job_dir, launch, allocator, show_life).run()


def main() -> None:
    processes.die_with_parent()
    launch_file, life, restarts = sys.argv[1:]
    os.set_blocking(int(life), False)
    status = 1
    try:
        asyncio.new_event_loop().run_until_complete(serve(launch_file, int(life), int(restarts)))
        status = 0
    except (NewtError, OSError) as error:
        print(f"the master failed: {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    sys.stderr.flush()
    os._exit(status)  # threads may be waiting for storage that will never answer


if __name__ == "__main__":
    main()
