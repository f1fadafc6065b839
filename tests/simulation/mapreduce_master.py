"""The production Scheduler, Voter, Ledger, Feed, Archive and PartStore, joined as in appmaster/mapreduce/role.py."""

from collections import Counter
from concurrent.futures import Executor
from contextlib import suppress

from newt_yarn.appmaster.mapreduce.publishing import Publish, PublishEnded
from newt_yarn.appmaster.mapreduce.scheduler import Found, Scheduler
from newt_yarn.appmaster.mapreduce.storage import PartStore
from newt_yarn.appmaster.mapreduce.supply import FetchPart, PartFetched
from newt_yarn.appmaster.voting.archive import Archive
from newt_yarn.appmaster.voting.gossip import Feed
from newt_yarn.appmaster.voting.voter import Heard, Introduced, Listening, Seat, Share, Shun
from newt_yarn.errors import ClusterError, IntegrityError
from newt_yarn.mapreduce.parts import stored_name
from newt_yarn.voting import stored
from newt_yarn.voting.ledger import Ledger, bundle_of
from tests.simulation.cloud import Master, launch_of
from tests.simulation.keys import HashKeyring
from tests.simulation.overlay import Link
from tests.simulation.world import require

OUTPUT = "/data/output"


class _InTurn(Executor):
    def __init__(self, threads):
        pass

    def map(self, action, items):
        return map(action, items)


class MapReduceMaster(Master):
    def __init__(self, cloud, generation):
        super().__init__(cloud, generation)
        job, self.number = self.job, cloud.number
        keyring, options = HashKeyring(cloud.number), job.options
        ledger = Ledger(job.quorum, keyring, len(job.tasks), job.launch)
        saved = list(stored.batches(generation))
        stored.admit(ledger, saved)
        self._saved_beacons = [beacon for batch in saved for beacon in batch.beacons]
        self._parts = PartStore(generation, cloud.disk.path(OUTPUT), job.quorum.f > 0, _InTurn)
        seat = Seat(cloud.number, generation.number, job.launch, keyring, options.vote_timeout_s)
        found = Found(ledger, self._parts.names(), Counter())
        self.core = Scheduler(options, launch_of(job.launch), job.plan, seat, found, options.workers, self.now)
        self.voter = self.core.voter
        self._archive = Archive(cloud.job_dir, generation, self.voter)
        self._links = {peer: Link(self, peer) for peer in self.voter.peers.known}
        self._listeners = []
        self._checked = 0

    def begin(self):
        super().begin()
        if self._links:
            self.dispatch(Listening(self.name))
            self.job.overlay.announce(self, self.voter.signed_beacon, 5.0 if self._saved_beacons else 0.1)
            self.dispatch(Introduced(self._saved_beacons))

    def check(self):
        log = self.voter.ledger.log
        if len(log) > self._checked:
            self.job.check_votes(self, [bundle_of(ballots) for ballots, _ in log[self._checked :]])
            self._checked = len(log)

    def execute(self, command):
        if isinstance(command, Share):
            for link in self._listeners:
                link.wake()
            self._dial()
            return
        self.world.record(self, "orders", command)
        match command:
            case Shun(cloud):
                self._links[cloud].shun()
            case FetchPart():
                require(self.job.options.repair, "data was to cross clouds without repair")
                self.after(self.world.latency(), self._chore, self._fetch_part, command)
            case Publish():
                self.after(self.world.latency(), self._chore, self._publish, command)

    def keep_house(self):
        self._dial()
        self.store(self._save)

    def close(self, end):
        for link in self._listeners:
            link.flush()
        self.store(self._save)
        if end.error is None:
            course, last = self.voter.course, self.job.tasks.phases[-1].tasks
            self.store(self._parts.drop_all_but, [file for task in last for file in course.outcome(task).files])

    def accept(self, link, cloud, request):
        if link not in self._listeners:
            self._listeners.append(link)
        self.dispatch(Heard((cloud, 0), [request.beacon]))
        return Feed(self.voter, cloud, request)

    def serves(self, root):
        holder = self.core.supply.holder(root)
        return bool(holder) and self.containers[holder.container].serves(root)

    def read_part(self, file):
        return self._parts.open(stored_name(file)).read()

    def _dial(self):
        for link in self._links.values():
            link.maintain()

    def _chore(self, action, command):
        self.after(self.world.latency(), self.hear, self.store(action, command))

    def _save(self):
        try:
            if write := self._archive.unsaved():
                write()
        except OSError as error:
            return error
        return None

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
