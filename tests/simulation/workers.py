"""A model of a MapReduce worker and its agent's map outputs, as in container/worker.py and container/fetching.py."""

from contextlib import suppress

from newt_yarn.mapreduce import parts
from newt_yarn.protocol.control_pb2 import Failed, Prepared, TaskEnded
from newt_yarn.protocol.voting_pb2 import Outcome
from tests.simulation import answers
from tests.simulation.cloud import Container
from tests.simulation.world import require


class Worker(Container):
    def __init__(self, master, key, host):
        super().__init__(master, key, host)
        self.outputs = set()
        self.slow_s = 0.0
        """How much longer its next task takes."""
        self.job.workers[self.name] = self

    def prepare(self):
        self._sources, self._busy = {}, False
        self.tell(prepared=Prepared())

    def act(self, command):
        if command.HasField("sources"):
            self._sources.update((source.task, source) for source in command.sources.sources)
        else:
            require(not self._busy, "a worker was given two tasks at once")
            self._busy, slow_s, self.slow_s = True, self.slow_s, 0.0
            self.later(0.05 + self.world.latency() + slow_s, self._run, command.run)

    def serves(self, root):
        return self.awake and root in self.outputs

    def _run(self, order):
        self._busy = False
        try:
            inputs, unavailable = self._gather(order)
            if unavailable:
                self.tell(task_ended=TaskEnded(unavailable=unavailable, reason="it could not be read"))
            elif order.task == self.job.bug:
                self.fail(Failed(cause=Failed.RAISED, message="the bug", place="job.py:1"))
            else:
                self.tell(task_ended=TaskEnded(outcome=self._execute(order.task, inputs)))
        except OSError as error:
            self.fail(Failed(cause=Failed.STORAGE, message=str(error)))

    def _gather(self, order):
        about = self.job.tasks[order.task]
        if about.is_reduce:
            sources = [self._sources[task] for task in about.reads]
            return tuple(one.root for one in sources), [one.task for one in sources if not self._can_read(one)]
        if not about.reads:
            return (), []
        (file,) = Outcome.FromString(order.earlier).files
        place = self.master.generation / "parts" / parts.stored_name(file)
        if parts.matches(place, file):
            return (file.sha256,), []
        place.delete()
        return (), list(about.reads)

    def _can_read(self, source):
        """What is fetched is checked against the root, so it is right or it is not there."""
        if source.root in self.outputs:
            return True
        if source.address:
            return self.job.workers[source.address].serves(source.root)
        server = self.job.overlay.reach(self.master, source.cloud)
        return bool(server) and server.serves(source.root)

    def _execute(self, task, inputs):
        variant = self.job.variant(self, task)
        outcome, content = answers.execute(task, self.job.tasks[task].writes_part, inputs, variant)
        made = Outcome.FromString(outcome)
        if made.root:
            self.outputs.add(made.root)
        for file in made.files:
            with suppress(FileExistsError):
                (self.master.generation / "parts" / parts.stored_name(file)).publish([content])
        return outcome
