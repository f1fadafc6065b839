"""The production Voter, Ledger, Feed and Archive, joined as in appmaster/voting/station.py."""

from concurrent.futures import Executor

from newt_yarn.appmaster.voting.archive import Archive
from newt_yarn.appmaster.voting.gossip import Feed
from newt_yarn.appmaster.voting.voter import Heard, Introduced, Listening, Seat, Share, Shun
from newt_yarn.voting import stored
from newt_yarn.voting.ledger import bundle_of
from tests.simulation.cloud import Master
from tests.simulation.keys import HashKeyring
from tests.simulation.overlay import Link


class InTurn(Executor):
    def __init__(self, threads):
        pass

    def map(self, action, items):
        return map(action, items)


class VotingMaster(Master):
    """Subclasses make a core from `seat` and `ledger`, `connect` it, and `carry_out` its other commands."""

    def __init__(self, cloud, generation):
        super().__init__(cloud, generation)
        job, self.number = self.job, cloud.number
        keyring = HashKeyring(cloud.number)
        self.ledger = job.empty_ledger(keyring)
        saved = list(stored.batches(generation))
        stored.admit(self.ledger, saved)
        self._saved_beacons = [beacon for batch in saved for beacon in batch.beacons]
        self.seat = Seat(cloud.number, generation.number, job.launch, keyring, job.options.vote_timeout_s)

    def connect(self, core):
        self.core, self.voter = core, core.voter
        self._archive = Archive(self.cloud.job_dir, self.generation, self.voter)
        self._links = {peer: Link(self, peer) for peer in self.voter.peers.known}
        self._listeners = []
        self._checked = 0

    def execute(self, command):
        if isinstance(command, Share):
            for link in self._listeners:
                link.wake()
            self._dial()
            return
        self.world.record(self, "orders", command)
        if isinstance(command, Shun):
            self._links[command.cloud].shun()
        else:
            self.carry_out(command)

    def close(self, end):
        """Gives the error, if the votes could not be stored."""
        for link in self._listeners:
            link.flush()
        return self.store(self._save)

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

    def keep_house(self):
        self._dial()
        self.store(self._save)

    def accept(self, link, cloud, request):
        if link not in self._listeners:
            self._listeners.append(link)
        self.dispatch(Heard((cloud, 0), [request.beacon]))
        return Feed(self.voter, cloud, request)

    def _dial(self):
        for link in self._links.values():
            link.maintain()

    def _save(self):
        try:
            if write := self._archive.unsaved():
                write()
        except OSError as error:
            return error
        return None
