"""A cloud: its storage, its scheduler, and the master's I/O loop and agents as the cores see them."""

from collections import deque

from newt_yarn.appmaster.events import (
    ContainerGranted,
    ContainerJoined,
    ContainerLost,
    End,
    Note,
    ReleaseContainer,
    Reported,
    RequestContainer,
    Send,
    Ticked,
)
from newt_yarn.protocol.control_pb2 import Heartbeat, Report
from newt_yarn.storage.jobdir import JobDir, Launch
from tests.simulation.disk import Disk
from tests.simulation.world import Process, Stream, require

TICK_S = 2.0

_HEARTBEAT = Report(heartbeat=Heartbeat())


def launch_of(number):
    return Launch(number, "/job", "code", {}, {}, 1 << 30, None, 0.0, 1)


class Cloud:
    def __init__(self, job, number, kind, hosts):
        self.job = job
        self.world = job.world
        self.number = number
        self.hosts = [f"host{number}{chr(ord('a') + index)}:1" for index in range(hosts)]
        self.disk = Disk(job.world, str(self))
        self.job_dir = JobDir(self.disk.path("/job"))
        self.inspected = JobDir(self.disk.path("/job", faulty=False))
        self.inspected.create(kind)
        self.master = None
        """The one that started last."""
        self.verdict = None
        self.down = False
        self.failing_launches = 0
        self.preemptions = 0
        """How many more times a container is preempted as soon as it has work."""
        self._starts = 0

    def __str__(self):
        return f"cloud {self.number}"

    def restart(self, delay_s):
        """Has the supervisor start a master, whether or not the last one is dead."""
        self._starts += 1
        self.world.after(delay_s, self._start_unless_overtaken, self._starts)

    def start(self):
        if self.verdict or self.down:
            return
        try:
            self.master = self.job.new_master(self, self.job_dir.fence())
        except OSError:
            self.restart(0.5)
        else:
            self.master.begin()

    def _start_unless_overtaken(self, start):
        if start == self._starts:
            self.start()


class Master(Process):
    """Subclasses have a `core`, and carry out the commands of their kind of job."""

    def __init__(self, cloud, generation):
        super().__init__(cloud.world, f"master {cloud.number}.{generation.number}")
        self.cloud = cloud
        self.job = cloud.job
        self.generation = generation
        self.containers = {}
        self.storing = False
        self.ending = False
        self._orders = deque()

    @property
    def now(self):
        return self.world.now - self.slept_s

    @property
    def fenced(self):
        return self.generation.folder.name not in self.cloud.inspected.root.node()

    def begin(self):
        self.world.record(self, "starts")
        self.dispatch(Ticked())
        self.after(TICK_S * self.world.rng.random(), self._tick)

    def dispatch(self, event, eventful=False):
        """What is not `eventful` stays out of the history, and sets off no fault."""
        if self.ending or not self.alive:
            return
        if eventful:
            self.world.record(self, "hears", event)
            self.job.weather.stir()
        self._orders.extend(self.core.handle(event, self.now))
        self.check()
        while self._orders:  # a peer that is dialled may dial back at once, and so add to them
            self._execute(self._orders.popleft())

    def hear(self, event):
        self.dispatch(event, eventful=True)

    def store(self, action, *arguments):
        """Runs some of the master's storage code, in the middle of which it may be killed or fenced."""
        self.storing = True
        try:
            return action(*arguments)
        finally:
            self.storing = False

    def kill(self):
        """Its agents exit when they notice, and work on until then."""
        self.alive = False
        for container in self.containers.values():
            self.world.after(self.world.rng.choice([0.01, 0.01, 3.0]), container.exit)

    def check(self):
        """Looks at the core after each event."""

    def keep_house(self):
        """Comes with each tick."""

    def close(self, end):
        """What is stored before the verdict."""

    def _tick(self):
        self.after(TICK_S, self._tick)
        if self.fenced and self.world.chance(0.5):
            self.world.record(self, "finds that it is fenced")
            self.kill()
            return
        for name, container in list(self.containers.items()):
            if container.audible:
                self.dispatch(Reported(name, _HEARTBEAT))
        self.dispatch(Ticked())
        self.keep_house()

    def _execute(self, command):
        kind = type(command)
        if kind not in (Send, RequestContainer, ReleaseContainer, Note, End):
            self.execute(command)
            return
        self.world.record(self, "orders", command)
        require(not self.ending, "a core gave an order after End")
        if kind is Send:
            container = self.containers[command.container]
            container.inbound.send(container.obey, command.command)
        elif kind is RequestContainer:
            self._allocate(command)
        elif kind is ReleaseContainer:
            self._release(command.container)
        elif kind is End:
            self.ending = True
            self.after(0.05, self._conclude, command)

    def _allocate(self, request):
        hosts = [host for host in self.cloud.hosts if host not in request.away_from] or self.cloud.hosts
        container = self.job.new_container(self, request.container, self.world.rng.choice(hosts))
        self.containers[request.container] = container
        self.after(0.0, self.dispatch, ContainerGranted(request.container))
        container.after(0.1 + 2 * self.world.latency(), container.join)

    def _release(self, name):
        """A frozen container is on a node that takes no orders, so it may wake and speak again."""
        if container := self.containers.get(name):
            container.inbound.send(container.after, self.world.rng.choice([0.0, 1.0]), container.exit)

    def _conclude(self, end):
        self.close(end)
        if not self.fenced:
            self.cloud.verdict = end
        self.kill()


class Container(Process):
    """An agent, and whichever process it runs at present. Subclasses are that process."""

    def __init__(self, master, key, host):
        super().__init__(master.world, f"container {master.cloud.number}.{key}")
        self.master = master
        self.cloud = master.cloud
        self.job = master.job
        self.key = key
        self.host = host
        self.epoch = ""
        self.joined = False
        self.inbound, self.outbound = Stream(self), Stream(master)
        self._life = 0

    @property
    def audible(self):
        return self.joined and self.awake and self.world.now >= self.outbound.stalled_until

    def join(self):
        if self.cloud.failing_launches:
            self.cloud.failing_launches -= 1
            self.world.fault("launch failed", self)
            self.exit()
            return
        self.joined = True
        self.outbound.send(self.master.hear, ContainerJoined(self.key, self.host, 1, self.name))

    def obey(self, command):
        if command.HasField("prepare"):
            self.epoch = command.epoch
            self.end_process()
            self.later(self.world.latency(), self.prepare)
        elif command.epoch in (self.epoch, ""):
            self.act(command)

    def tell(self, **report):
        self.outbound.send(self.master.hear, Reported(self.key, Report(epoch=self.epoch, **report)))

    def later(self, delay_s, action, *arguments):
        """Does this unless the present process has ended by then."""
        self.after(delay_s, self._in_life, self._life, action, arguments)

    def end_process(self):
        self._life += 1

    def fail(self, failed):
        self.end_process()
        self.tell(failed=failed)

    def exit(self, preempted=False):
        """The master hears of it twice, in either order: from the stream, and from the scheduler."""
        if not self.alive:
            return
        self.alive = False
        self.end_process()
        master = self.master
        if self.joined:
            self.outbound.send(master.hear, ContainerLost(self.key, "its connection closed"))
        master.after(self.world.latency(), master.hear, ContainerLost(self.key, "it exited", preempted))

    def is_preempted(self):
        if not self.cloud.preemptions:
            return False
        self.cloud.preemptions -= 1
        self.world.fault("container preempted", self)
        self.exit(preempted=True)
        return True

    def _in_life(self, life, action, arguments):
        if life == self._life:
            action(*arguments)
