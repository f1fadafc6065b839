"""The simulator can fail: each rule that a core enforces is broken here, one at a time, and a seed must catch it."""

import dataclasses
import itertools
import re
from collections import Counter
from contextlib import suppress

import pytest

from newt_yarn.appmaster.bsp import commits
from newt_yarn.appmaster.bsp.budget import Budget
from newt_yarn.appmaster.bsp.commits import Commits
from newt_yarn.appmaster.bsp.recovery import Recovery
from newt_yarn.appmaster.bsp.storage import CheckpointStore
from newt_yarn.appmaster.events import Reported
from newt_yarn.appmaster.mapreduce.publishing import Publisher
from newt_yarn.appmaster.mapreduce.storage import PartStore
from newt_yarn.appmaster.mapreduce.supply import Supply
from newt_yarn.appmaster.membership import Membership
from newt_yarn.appmaster.voting.gossip import Feed
from newt_yarn.appmaster.voting.peers import Peers
from newt_yarn.appmaster.voting.turns import Turns
from newt_yarn.appmaster.voting.voter import Voter
from newt_yarn.bsp import manifests
from newt_yarn.errors import UndecidedError
from newt_yarn.protocol.control_pb2 import Report, ShardWritten
from newt_yarn.protocol.voting_pb2 import Beacon, Bundle, Outcome
from newt_yarn.storage.jobdir import Generation, JobDir
from newt_yarn.voting.course import Course
from newt_yarn.voting.ledger import Certificate, Ledger
from newt_yarn.voting.quorum import Quorum
from tests.simulation.run import BSP, kind_of, simulate

HANGS, FAILS, WRONG = "the job hangs", "the job did not finish", "wrong certificate|two certified outcomes"

SABOTAGE = []


def breaks(owner, name, kind, caught_by):
    """The function takes the place of this method, and is given the real one first."""

    def register(function):
        SABOTAGE.append(pytest.param(owner, name, function, kind, caught_by, id=function.__name__))
        return function

    return register


# ---- Commit ----


@breaks(Commits, "written", BSP, "lacks")
def commit_after_the_first_shard(real, self, rank, report):
    if self._gathering and self._gathering.manifest:
        self._gathering.written.update(range(self._ranks))
    return real(self, rank, report)


@breaks(Commits, "written", BSP, "lacks")
def commit_a_shard_whose_write_failed(real, self, rank, report):
    return real(self, rank, ShardWritten(cut=report.cut))


@breaks(Commits, "ended", BSP, "fewer than two")
def keep_one_checkpoint(real, self, error):
    self.kept = self.kept if error else []
    return real(self, error)


@breaks(manifests, "shard_files", BSP, "lacks .*const")
def delete_constants(real, kept):
    return {name for name in real(kept) if "const" not in name}


@breaks(commits, "DeleteUnlisted", BSP, "lacks")
def delete_the_files_of_a_later_cut(real, kept, up_to):
    return real(kept, (10**9,))


@breaks(Commits, "reject_newest", BSP, HANGS)
def never_go_back_from_a_bad_shard(real, self, damaged):
    pass


@breaks(Commits, "reject_newest", BSP, "are whole")
def take_an_unanswered_read_for_damage(real, self, damaged):
    real(self, damaged=True)


@breaks(CheckpointStore, "load", BSP, "from the beginning")
def start_afresh_when_no_checkpoint_is_readable(real, self):
    return dataclasses.replace(real(self), damage="")


@breaks(manifests, "readable", BSP, "from the beginning")
def take_a_storage_error_for_no_checkpoint(real, generation):
    with suppress(OSError):
        return real(generation)
    return [], ""


# ---- Recovery, fencing, blame and output ----


@breaks(Recovery, "handle", BSP, f"mixes|lacks|{HANGS}|{FAILS}")
def believe_reports_of_any_epoch(real, self, event, now):
    if isinstance(event, Reported):
        report = Report()
        report.CopyFrom(event.report)
        report.epoch = self._epochs.epoch
        event = Reported(event.container, report)
    return real(self, event, now)


@breaks(Commits, "abandon", BSP, "mixes")
def carry_a_cut_over_to_the_next_epoch(real, self):
    pass


@breaks(Commits, "busy", BSP, "from the beginning|passed over|lacks")
def start_an_epoch_during_a_commit(real, self):
    return False


@breaks(JobDir, "fence", BSP, "committed after it was replaced")
def take_over_without_fencing(real, self):
    new = real(self)
    self.root.node()[Generation(self.root, new.number - 1).folder.name] = new.folder.node()
    return new


@breaks(Membership, "overdue", BSP, HANGS)
def wait_for_a_frozen_container(real, self, now):
    return []


@breaks(Budget, "raised", BSP, "the same exception")
def retry_the_same_exception_again_and_again(real, self, place, message):
    return self.charge(message, by_program=True)


@breaks(Budget, "committed", BSP, "failed 9 times")
def count_failures_across_checkpoints(real, self, superstep):
    pass


@breaks(Budget, "refund", BSP, "failed 9 times")
def charge_for_preemption(real, self, container):
    pass


@breaks(Recovery, "_settled", BSP, "lacks|is missing")
def tell_ranks_that_a_failed_checkpoint_holds_their_records(real, self, settled):
    real(self, dataclasses.replace(settled, error="") if self._commits.newest and not settled.final else settled)


# ---- Deferred execution, votes and certificates ----


@breaks(Turns, "_open", (1, 1), "for no reason")
def run_a_spare_replica_from_the_start(real, self, needed, *rest):
    return real(self, needed + 1, *rest)


@breaks(Ledger, "admit", (1, 1), WRONG)
def skip_the_signatures(real, self, bundle, origin=None, own=False):
    return real(self, bundle, origin, own=True)


@breaks(Quorum, "missing", (0, 1), WRONG)
def certify_with_f_votes(real, self, voters):
    return max(0, real(self, voters) - 1)


@breaks(Quorum, "missing", (2, 3), WRONG)
def certify_without_t_plus_1_clouds(real, self, voters):
    return max(0, self.f + 1 - sum(self.counted(voters).values()))


@breaks(Quorum, "counted", (1, 3), WRONG)
def count_any_number_of_votes_from_one_cloud(real, self, voters):
    return Counter(cloud for cloud, _ in set(voters))


@breaks(Quorum, "counted", (0, 1), WRONG)
def count_one_host_twice(real, self, voters):
    return real(self, [(cloud, str(index)) for index, (cloud, _) in enumerate(voters)])


@breaks(Quorum, "attempts", (1, 1), FAILS)
def never_vote_again(real, self):
    return self.cap


@breaks(Ledger, "_has_room", (1, 1), "votes of liar")
def keep_any_number_of_votes(real, self, ballot, kept):
    return True


@breaks(Ledger, "admit", (1, 1), "turned away")
def take_a_certificate_vote_by_vote(real, self, bundle, origin=None, own=False):
    tasks = [real(self, Bundle(votes=[signed]), origin, own=own) for signed in bundle.votes]
    return next((task for task in tasks if task is not None), None)


@breaks(Course, "update", (0, 0), WRONG)
def keep_what_was_built_on_a_replaced_outcome(real, self, task):
    self.certified.pop(task, None)
    return real(self, task)


# ---- Data, timeouts and the overlay ----


@breaks(Supply, "unavailable", (0, 0), HANGS)
def never_replace_a_lost_map_output(real, self, tasks, sources_known):
    self._missing = {lot: set(tasks) for lot in self._missing}


@breaks(Supply, "_cloud_to_fetch_from", (1, 1), "cross clouds")
def fetch_although_repair_is_off(real, self, task):
    self._repair = True
    return real(self, task)


@breaks(Turns, "review", (1, 1), HANGS)
def let_a_cloud_put_off_its_deadline(real, self, task, ballots, out, now):
    self._due.pop(task, None)
    real(self, task, ballots, out, now)


@breaks(Peers, "silent", (1, 1), HANGS)
def never_suspect_a_whole_cloud(real, self, now):
    return set()


@breaks(Feed, "next", (1, 1), "for no reason")
def relay_nothing(real, self):
    if news := real(self):
        me = self._voter.seat.cloud
        own = [bundle for bundle in news.bundles if all(signed.cloud == me for signed in bundle.votes)]
        return type(news)(beacons=[one for one in news.beacons if one.cloud == me], bundles=own)
    return None


# ---- Output and ending ----


@breaks(PartStore, "publish", (0, 1), "wrong output")
def publish_without_checking_digests(real, self, files):
    self._voted = False
    return real(self, files)


@breaks(Publisher, "ended", (0, 0), FAILS)
def give_up_publishing_at_the_first_storage_error(real, self, event, now):
    self.abandon(event.error) if event.error else real(self, event, now)


@breaks(Voter, "failure", (1, 1), FAILS)
def let_one_cloud_end_the_job(real, self):
    return UndecidedError("a cloud gave up") if self.peers.saying(Beacon.RETIRED) else real(self)


@breaks(Ledger, "certificate", (1, 1), WRONG)
def believe_an_error_without_a_vote(real, self, task, input_id):
    errors = [ballot for ballot in self.ballots(task, input_id) if Outcome.FromString(ballot.vote.outcome).error]
    return Certificate(errors[0].vote.outcome, errors) if errors else real(self, task, input_id)


@breaks(Voter, "tick", (1, 1), HANGS)
def wait_for_ever_without_a_quorum(real, self, now, busy):
    real(self, now, busy=True)


@pytest.mark.parametrize(("owner", "name", "sabotage", "kind", "caught_by"), SABOTAGE)
def test_a_broken_rule_is_caught(monkeypatch, owner, name, sabotage, kind, caught_by):
    real = getattr(owner, name)

    def broken(*arguments, **keywords):
        return sabotage(real, *arguments, **keywords)

    monkeypatch.setattr(owner, name, property(broken) if isinstance(real, property) else broken)
    seeds = itertools.islice((seed for seed in itertools.count() if kind_of(seed) == kind), 5000)
    caught = next((run for run in map(simulate, seeds) if re.search(caught_by, run.failure)), None)
    assert caught
    assert f"--first {caught.seed} " in caught.story()
    monkeypatch.undo()
    assert not simulate(caught.seed).failure
