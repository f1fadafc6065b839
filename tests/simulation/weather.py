"""The faults of a run. They are set off by the job's own events, so they strike while something is going on.

Mild weather is what a job must ride out: a few short faults, and long ones only in clouds that count among
the t faulty. In harsh weather a job may give up, and must then finish when it is resumed after the storm.
"""

from newt_yarn.protocol.control_pb2 import Failed
from tests.simulation.world import Killed


class Weather:
    def __init__(self, job, events):
        """`events` is roughly how many the job has if it is left alone."""
        self.world = world = job.world
        self.harsh = world.chance(0.3)
        self.calm = False
        self._job = job
        self._left = world.rng.randint(3, 12) if self.harsh else world.rng.randint(0, 3)
        self._rate = (1 + self._left) / events
        common = [self._kill_container, self._kill_process, self._freeze_container, self._stall_stream]
        common += [self._kill_master, self._pause_master, self._interrupt_master, self._fail_storage, self._fail_launch]
        # Each run has a few kinds only: faults of one kind in a row reach states that an even mix does not.
        self._kinds = world.rng.sample([*common, *job.faults()], world.rng.randint(1, 5))

    def stir(self):
        if self._left and self.world.chance(self._rate):
            self._left -= 1
            self.world.after(0.0, self._strike)

    def clear(self):
        self.calm, self._left = True, 0
        for cloud in self._job.clouds:
            cloud.disk.mend()
            cloud.failing_launches = cloud.preemptions = 0

    def duration(self, mild_s):
        return self.world.rng.uniform(0, self.world.rng.choice([mild_s, 15, 50]) if self.harsh else mild_s)

    def some_container(self, cloud):
        containers = [one for one in cloud.master.containers.values() if one.awake and one.joined]
        return self.world.rng.choice(containers) if containers else None

    def kill_master(self, cloud, down_s=0.0):
        self.world.fault("master killed", cloud.master)
        cloud.master.kill()
        cloud.restart(down_s)

    def _strike(self):
        clouds = [cloud for cloud in self._job.clouds if cloud.master and cloud.master.awake]
        if clouds and not self.calm:
            self.world.rng.choice(self._kinds)(self.world.rng.choice(clouds))

    def _kill_container(self, cloud):
        if container := self.some_container(cloud):
            self.world.fault("container killed", container)
            container.exit()

    def _kill_process(self, cloud):
        if (container := self.some_container(cloud)) and container.epoch:
            self.world.fault("process killed", container)
            container.fail(Failed(cause=Failed.DIED, message="its process was killed"))

    def _freeze_container(self, cloud):
        if container := self.some_container(cloud):
            seconds = self.world.rng.choice([self.duration(15), 5000])
            self.world.fault("container frozen", container, round(seconds, 1))
            container.pause(seconds)

    def _stall_stream(self, cloud):
        if container := self.some_container(cloud):
            seconds = self.duration(15)
            self.world.fault("stream stalled", container, round(seconds, 1))
            container.inbound.stalled_until = container.outbound.stalled_until = self.world.now + seconds

    def _kill_master(self, cloud):
        self.kill_master(cloud, self.duration(2))

    def _pause_master(self, cloud):
        seconds = self.duration(4)
        self.world.fault("master paused", cloud.master, round(seconds, 1))
        cloud.master.pause(seconds)
        if self.world.chance(0.6):
            cloud.restart(self.world.rng.uniform(0, seconds))

    def _interrupt_master(self, cloud):
        """Between two storage calls the master dies, or a new one takes over and the old one carries on."""
        master, dies = cloud.master, self.world.chance(0.5)

        def interrupt():
            if cloud.master is not master:
                return
            if not master.storing:
                cloud.disk.interruption = 0, interrupt
            elif dies:
                self._kill_master(cloud)
                raise Killed
            else:
                self.world.fault("master overtaken", master)
                cloud.start()

        cloud.disk.interruption = self.world.rng.randrange(15), interrupt

    def _fail_storage(self, cloud):
        cloud.disk.fail(self.duration(1.5), self.world.rng.choice([0.1, 0.4, 1.0]))
        if self.world.chance(0.3):  # a master reads most as it starts
            self.kill_master(cloud)

    def _fail_launch(self, cloud):
        cloud.failing_launches += self.world.rng.randint(1, 6) if self.harsh else 1
        self._kill_container(cloud)


def break_link(cloud):
    if (rank := cloud.job.weather.some_container(cloud)) and rank.running:
        cloud.world.fault("link broken", rank)
        rank.lose_link()


def slow_storage(cloud):
    """An epoch ends while the master's storage commands are held up."""
    world = cloud.world
    world.fault("storage slowed", cloud)
    cloud.master.in_order.stalled_until = world.now + 4
    world.after(world.rng.uniform(0, 2), break_link, cloud)
