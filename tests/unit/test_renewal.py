"""Which of a job's clouds move to which launch, and when."""

import math

import pytest

from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.renewal import Renewal
from newt_yarn.storage import documents, locate
from newt_yarn.storage.jobdir import JobDir, Launch, Launched

PAST, FUTURE = 1.0, 1e12


@pytest.mark.parametrize(
    ("clouds", "due_at", "target", "moved"),
    [
        ([(1, FUTURE), (1, PAST), (1, None)], PAST, 2, [0, 1, 2]),
        ([(2, FUTURE), (2, FUTURE), (1, FUTURE)], 0.0, 2, [2]),
        ([(2, FUTURE), (1, PAST), (1, PAST)], PAST, 2, [1, 2]),
        ([(99, PAST), (1, FUTURE), (1, FUTURE)], FUTURE, 2, [1, 2]),
        ([(2, None), (2, None), (1, None)], math.inf, 3, [0, 1, 2]),
    ],
    ids=["one is due", "one is behind", "one has moved", "one claims to be ahead", "none has tokens"],
)
def test_clouds_keep_to_the_launch_that_most_have(tmp_path, clouds, due_at, target, moved):
    jobs = {}
    for cloud, (number, renew_at) in enumerate(clouds):
        (place := JobDir(locate(f"{tmp_path}/{cloud}"))).create("bsp")
        launch = Launch(number, str(place), "", {}, {}, 0, None, 0.0, 0)
        documents.write(place.launch_file(number), launch)
        documents.write(place.launched_file(number), Launched("application", renew_at=renew_at))
        jobs[cloud] = CloudJob(place, None, launch)
    found = Renewal(jobs)._plan()
    assert (found[0], found[1], list(found[2])) == (due_at, target, moved)
