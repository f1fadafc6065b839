"""The course of one run: a launch in bad weather, a resumption if that may be needed, and the final checks."""

from tests.simulation.world import require

_STORM_S = 60.0
_PATIENCE_S = 600.0


class Job:
    """Subclasses have `clouds` and `weather`, make masters and containers, and judge the outcome."""

    def __init__(self, world):
        self.world = world
        self.launch = 1

    def run(self):
        world = self.world
        world.record("job", self.describe(), "in harsh weather" if self.weather.harsh else "in mild weather")
        world.after(_STORM_S, self.weather.clear)
        if self._launch_and_wait() and self.weather.harsh:
            world.run(lambda: False, world.now + 50)
            self.weather.clear()
            world.fault("job resumed", "job")
            self.launch += 1
            self.mend()
            self._launch_and_wait()
        require(not (trouble := self.trouble()), f"the job did not finish: {trouble}")

    def mend(self):
        """What an operator does before resuming."""

    def _launch_and_wait(self):
        """Gives the reason, if the job did not end as it should."""
        for cloud in self.clouds:
            cloud.verdict = None
            cloud.restart(self.world.latency())
        ended = self.world.run(self._has_ended, self.world.now + _PATIENCE_S)
        require(ended, f"the job hangs in {', '.join(str(one) for one in self.clouds if not one.verdict)}")
        return self.trouble()

    def _has_ended(self):
        for cloud in self.clouds:  # noqa: SIM110 (it is asked after every step)
            if not (cloud.verdict or cloud.down):
                return False
        return True
