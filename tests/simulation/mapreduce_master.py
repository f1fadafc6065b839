"""The production Scheduler and PartStore, joined as in appmaster/mapreduce/role.py."""

from collections import Counter
from contextlib import suppress

from newt_yarn.appmaster.mapreduce.publishing import Publish, PublishEnded
from newt_yarn.appmaster.mapreduce.scheduler import Found, Scheduler
from newt_yarn.appmaster.mapreduce.storage import PartStore
from newt_yarn.appmaster.mapreduce.supply import FetchPart, PartFetched
from newt_yarn.errors import ClusterError, IntegrityError
from newt_yarn.mapreduce.parts import stored_name
from tests.simulation.cloud import launch_of
from tests.simulation.voting_master import InTurn, VotingMaster
from tests.simulation.world import require

OUTPUT = "/data/output"


class MapReduceMaster(VotingMaster):
    def __init__(self, cloud, generation):
        super().__init__(cloud, generation)
        job, options = self.job, self.job.options
        self._parts = PartStore(generation, cloud.disk.path(OUTPUT), job.quorum.f > 0, InTurn)
        found = Found(self.ledger, self._parts.names(), Counter())
        self.connect(Scheduler(options, launch_of(job.launch), job.plan, self.seat, found, options.workers, self.now))

    def carry_out(self, command):
        match command:
            case FetchPart():
                require(self.job.options.repair, "data was to cross clouds without repair")
                self.after(self.world.latency(), self._chore, self._fetch_part, command)
            case Publish():
                self.after(self.world.latency(), self._chore, self._publish, command)

    def close(self, end):
        super().close(end)
        if end.error is None:
            course, last = self.voter.course, self.job.tasks.phases[-1].tasks
            self.store(self._parts.drop_all_but, [file for task in last for file in course.outcome(task).files])

    def serves(self, root):
        holder = self.core.supply.holder(root)
        return bool(holder) and self.containers[holder.container].serves(root)

    def read_part(self, file):
        return self._parts.open(stored_name(file)).read()

    def _chore(self, action, command):
        self.after(self.world.latency(), self.hear, self.store(action, command))

    def _publish(self, command):
        if error := self._save():
            return PublishEnded(error=ClusterError(f"the certificates could not be stored: {error}"))
        try:
            return self._parts.publish(command.files)
        finally:
            self.job.check_output(self.cloud)

    def _fetch_part(self, command):
        if server := self.job.overlay.reach(self, command.cloud):
            with suppress(IntegrityError, OSError):
                for file in command.files:
                    self._parts.keep(file, iter([server.read_part(file)]))
                return PartFetched(command.task, ok=True)
        return PartFetched(command.task, ok=False)
