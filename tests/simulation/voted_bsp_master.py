"""The production Conductor and StateStore, joined as in appmaster/voted_bsp/role.py."""

from contextlib import suppress

from newt_yarn.appmaster.voted_bsp.conductor import Conductor
from newt_yarn.appmaster.voted_bsp.replica import AHEAD, StoreManifest
from newt_yarn.appmaster.voted_bsp.states import DeleteStates, ObtainState, StatesDeleted
from newt_yarn.appmaster.voted_bsp.storage import StateStore, Wanted
from newt_yarn.errors import IntegrityError
from newt_yarn.voting import stretches
from tests.simulation.byzantine import Byzantine
from tests.simulation.cloud import launch_of
from tests.simulation.voted_ranks import EVERY
from tests.simulation.voting_master import InTurn, VotingMaster
from tests.simulation.world import Stream, require


class VotedBspMaster(VotingMaster):
    def __init__(self, cloud, generation):
        super().__init__(cloud, generation)
        self.states, self.in_order = StateStore(generation, InTurn), Stream(self)
        options, launch, attempts = self.job.options, launch_of(self.job.launch), generation.attempts()
        self.connect(Conductor(options, launch, self.seat, self.ledger, attempts, cloud.hosts[:], "nonce", self.now))
        self._serials = set()

    def check(self):
        super().check()
        for replica in self.core._roster.running:
            if replica.serial not in self._serials:
                self._serials.add(replica.serial)
                for base in replica.recent:
                    certificate = self.voter.course.certified.get(base.superstep // EVERY - 1)
                    outcome = stretches.outcome_of(base)[0].SerializeToString(deterministic=True)
                    require(
                        certificate and certificate.outcome == outcome, "a replica starts from an uncertified state"
                    )

    def carry_out(self, command):
        if isinstance(command, ObtainState):
            self.after(self.world.latency(), self._search, self.states.search(command), None)
        elif isinstance(command, DeleteStates):
            self.after(self.world.latency(), self._collect, command)
        else:
            if isinstance(command, StoreManifest):
                ahead = int(command.name.partition("/")[2].partition("-")[0]) // EVERY - 1 - self.core._roster.open
                require(ahead <= AHEAD, f"a replica has run {ahead} stretches ahead")
                self.job.executions[self.number] += 1
            self.in_order.send(self._in_turn, command)

    def close(self, end):
        if super().close(end) is None and end.error is None:
            course = self.voter.course
            self.store(self.states.drop_all_but, course.outcome(len(course.certified) - 1))

    def _collect(self, command):
        if self.store(self._save) is None:
            self.in_order.send(self._delete, command)
        self.in_order.send(self.hear, StatesDeleted())

    def _in_turn(self, command):
        if event := self.store(self.states.execute, command):
            self.after(self.world.latency(), self.hear, event)

    def _delete(self, command):
        before = self._present()
        self._in_turn(command)
        if not self.fenced:
            lost = (before - self._present()) & self._needed()
            require(not lost, f"a state that is needed was deleted: {sorted(lost)}")

    def _present(self):
        return {f"shards/{name}" for name in (self.cloud.inspected.generation() / "shards").node()}

    def _needed(self):
        needed = list(self.core._states.here.values())
        for replica in self.core._roster.running:
            if not replica.astray:
                needed += replica.recent[-1:] + [made.checkpoint for made in replica.made.values() if made.checkpoint]
        return {file.name for checkpoint in needed for file in stretches.files_of(checkpoint)}

    def _search(self, search, came):
        step = self.store(search.send, came)
        if isinstance(step, Wanted):
            require(self.job.options.repair or not step.clouds, "data was to cross clouds without repair")
            self.after((self.job.transfer_s + self.world.latency()) * bool(step.clouds), self._fetch, search, step)
        else:
            self.after(self.world.latency(), self.hear, step)

    def _fetch(self, search, wanted):
        came = [any(self.store(self._download, file, cloud) for cloud in wanted.clouds) for file in wanted.files]
        self.after(self.world.latency() * bool(wanted.clouds), self._search, search, all(came))

    def _download(self, file, cloud):
        if server := self.job.overlay.reach(self, cloud):
            with suppress(IntegrityError, OSError):
                if isinstance(server, Byzantine):
                    data = self.job.files[file.name] if server.serves(file) else bytes(file.length)
                else:
                    data = server.states.open(file.name).read()
                self.states.keep(file, iter([data]))
                self.job.fetched += 1
                return True
        return False
