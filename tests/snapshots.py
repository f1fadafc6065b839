"""Snapshots of jobs that are too large to run in a test."""

import random

from newt_yarn.monitor import grid
from newt_yarn.monitor.history import History, Rank
from newt_yarn.monitor.snapshot import Account, Snapshot, Standing
from newt_yarn.protocol.voting_pb2 import Bundle, Outcome, Signed, Vote
from newt_yarn.voting.course import Course, phases_of
from newt_yarn.voting.ledger import Ledger
from newt_yarn.voting.quorum import Quorum

CLOUDS = ["east", "west", "north"]


def wide_bsp(ranks=1000, slow=(417, 830)):
    """Six hours in."""
    rng, history = random.Random(1), History(elapsed_s=21_600, phases=[(0, "starting"), (90, "computing")])
    history.ranks = [
        Rank(f"node{n // 16}:8041", 21_000, 21_000 * (0.93 if n in slow else rng.uniform(0.4, 0.5)))
        for n in range(ranks)
    ]
    for second in range(90, 21_600, 10):
        history.progress.add(second, 50 * (second - 90))
        if second % 30 == 0:
            history.checkpoints.add(second, 50 * (second - 90))
    standing = Standing("running", "computing", seconds={"total": 21_600, "startup": 90}, ranks=ranks, rate=50)
    standing.supersteps, standing.checkpoints, standing.recoveries = 1_075_000, 717, 0
    return Snapshot("wide", "bsp", 0, standing, [Account(0, "", standing, history)])


def long_vote(maps=100_000, done=70_000, lied=(12_345,)):
    """The second cloud lies about some maps, and its link to the first is down for a while."""
    ledger, phases = Ledger(Quorum(1, 1), None, maps + 64, 1), phases_of([("map", maps), ("reduce", 64)])
    right, wrong = (Outcome(root=root).SerializeToString() for root in (b"right", b"wrong"))

    def cast(task, cloud, outcome):
        vote = Vote(task=task, launch=1, host=f"node{task % 40}:8041", outcome=outcome, seconds=1 + task % 977 / 100)
        ledger.admit(Bundle(votes=[Signed(cloud=cloud, body=vote.SerializeToString())]), own=True)

    for task in range(done):
        for cloud, outcome in enumerate((right, wrong, right) if task in lied else (right, right)):
            cast(task, cloud, outcome)
    cast(done, 0, right)
    (course := Course(phases, ledger)).begin()
    accounts = []
    for number, name in enumerate(CLOUDS):
        history = History(elapsed_s=3000, phases=[(0, "starting"), (20, "computing")])
        history.links = {peer: [(0, "connecting"), (25, "up")] for peer in CLOUDS if peer != name}
        for second in range(20, 3001, 20):
            history.progress.add(second, done * (second - 20) // 2980)
        accounts.append(Account(number, name, Standing("running"), history))
    accounts[0].history.links["west"] += [(900, "down"), (1300, "up")]
    tallied = grid.tally(course, ledger, CLOUDS, {(1, f"map {done}")})
    return Snapshot("long", "mapreduce", 0, Standing("running", seconds={"total": 3000}), accounts, tallied)
