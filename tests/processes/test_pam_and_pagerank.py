import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import newt_yarn as newt
from newt_yarn.algorithms.pagerank import PageRank, pagerank
from newt_yarn.algorithms.pam import Pam, pam

POINTS = np.random.default_rng(0).normal(size=(1200, 3))
EDGES = [[f"v{source}", f"v{target}"] for source, target in np.random.default_rng(0).integers(0, 90, (300, 2))]


def command(folder, *arguments):
    full = [sys.executable, "-m", "newt_yarn", *arguments, "--job-dir", "job", "--json"]
    return json.loads(subprocess.run(full, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)["result"]


def test_pam_command(tmp_path):
    np.savetxt(tmp_path / "points.csv", POINTS, delimiter=",", header="x,y,z", comments="")
    result = command(tmp_path, "pam", "points.csv", "-k4", "--metric=manhattan", "--columns=x,z", "--labels=labels")
    expected = pam(POINTS[:, ::2], 4, "manhattan", inline=True)
    assert (result["medoids"], result["loss"], result["columns"]) == (expected.medoids, expected.loss, ["x", "z"])
    assert np.loadtxt(tmp_path / "labels").tolist() == expected.labels.tolist()


def test_pagerank_command_over_mpi(tmp_path):
    (tmp_path / "edges").write_text("".join(f"{source} {target}\n" for source, target in EDGES))
    (tmp_path / "more").write_text("alone\n")
    result = command(tmp_path, "pagerank", "edges", "--vertices=more", "--output=scores", "--transport=mpi")
    expected = pagerank(tmp_path / "edges", vertices=tmp_path / "more", inline=True, output=tmp_path / "inline")
    assert result == expected.report["result"]
    assert (tmp_path / "scores").read_bytes() == (tmp_path / "inline").read_bytes()


def die_once(comm, superstep):
    if comm.superstep >= superstep and comm.rank == 1 and newt.context().attempt == 0:
        os.kill(os.getpid(), signal.SIGKILL)


class DyingPam(Pam):
    def shortlist(self, comm):
        die_once(comm, 14)
        return super().shortlist(comm)


class DyingPageRank(PageRank):
    def iterate(self, comm):
        die_once(comm, 14)
        return super().iterate(comm)


@pytest.mark.parametrize(
    ("dying", "plain", "arguments"), [(DyingPam, Pam, (POINTS, 5)), (DyingPageRank, PageRank, (EDGES,))]
)
def test_a_recovered_run_has_the_same_bits(tmp_path, dying, plain, arguments):
    recovered = newt.run(dying(*arguments), checkpoint_every=4, job_dir=tmp_path / "job", output=tmp_path / "recovered")
    calm = newt.run(plain(*arguments), inline=True, output=tmp_path / "calm")
    assert recovered.report["recoveries"] == 1
    assert recovered.report["result"] == calm.report["result"]
    assert (tmp_path / "recovered").read_bytes() == (tmp_path / "calm").read_bytes()
