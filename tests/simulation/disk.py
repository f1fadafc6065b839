"""Storage in memory that keeps the promises of `StoredPath`, and fails in every way that those allow."""

import errno
import io
import posixpath

from newt_yarn.storage import StoredPath


class Disk:
    def __init__(self, world, name):
        self.root = {}
        """A folder is a dict, and a file is bytes."""
        self.interruption = None
        """A number of calls, and what happens before the call after those."""
        self._world = world
        self._name = name
        self._failing_until = self._failure_rate = 0.0

    def path(self, path, faulty=True):
        """The simulator's own looks at storage must not be `faulty`, or they would change the run."""
        return MemoryPath(self, path, faulty)

    def fail(self, seconds, rate):
        self._failing_until, self._failure_rate = self._world.now + seconds, rate

    def mend(self):
        self._failing_until, self.interruption = 0.0, None

    def damage(self, place, keep_length=True):
        """Deletes a file, cuts it short, or flips one of its bits."""
        rng, folder, data = self._world.rng, place.parent.node(), place.node()
        how = rng.choice(["lost", "cut", "flipped"][: 2 + keep_length]) if len(data) > 1 else "lost"
        self._world.fault("file damaged", self._name, place.path, how)
        at = rng.randrange(max(1, len(data) - 1))
        if how == "lost":
            del folder[place.name]
        else:
            folder[place.name] = data[:at] + (bytes([data[at] ^ 1]) + data[at + 1 :] if how == "flipped" else b"")

    def call(self):
        """Raises if the call fails outright. Gives whether it will seem to fail after taking effect."""
        if self.interruption:
            calls, action = self.interruption
            self.interruption = (calls - 1, action) if calls else None
            if not calls:
                action()
        if self._world.now >= self._failing_until or not self._world.chance(self._failure_rate):
            return False
        self._world.fault("storage error", self._name)
        if self._world.chance(0.5):
            raise _outage()
        return True


class MemoryPath(StoredPath):
    def __init__(self, disk, path, faulty):
        self.path = path
        self._disk = disk
        self._faulty = faulty

    def __str__(self):
        return self.path

    def node(self):
        node = self._disk.root
        try:
            for name in self.path.split("/"):
                node = node[name] if name else node
        except (KeyError, TypeError):
            raise FileNotFoundError(errno.ENOENT, "no such file or folder") from None
        return node

    def open(self):
        return io.BytesIO(self._asked())

    def list(self):
        return list(self._asked())

    def is_dir(self):
        return isinstance(self._asked(), dict)

    def size(self):
        return len(self._asked())

    def create(self, parts, *, private=True):
        unanswered, folder = self._call(), self._vacancy()
        data = b"".join(parts)
        folder[self.name] = data[: len(data) // 2] if unanswered else data
        _answer(unanswered)

    def append(self, data):
        unanswered = self._call()
        self.parent.node()[self.name] = self.node() + (data[: len(data) // 2] if unanswered else data)
        _answer(unanswered)

    def rename(self, target):
        unanswered, node = self._call(), self.node()
        target._vacancy()[target.name] = node
        del self.parent.node()[self.name]
        _answer(unanswered)

    def mkdir(self, *, parents=False, private=True):
        if parents and self.path != "/":
            self.parent.mkdir(parents=True)
        unanswered = self._call()
        if self.name:
            self.parent.node().setdefault(self.name, {})
        _answer(unanswered)

    def make_private(self):
        self._asked()

    def delete(self):
        unanswered = self._call()
        try:  # noqa: SIM105 (a hot path)
            self.parent.node().pop(self.name, None)
        except FileNotFoundError:
            pass
        _answer(unanswered)

    def _at(self, path):
        return MemoryPath(self._disk, path, self._faulty)

    def _call(self):
        return self._faulty and self._disk.call()

    def _asked(self):
        _answer(self._call())
        return self.node()

    def _vacancy(self):
        folder = self._at(posixpath.dirname(self.path)).node()
        if self.name in folder:
            raise FileExistsError(errno.EEXIST, "it exists")
        return folder


def _outage():
    return OSError(errno.EIO, "storage did not answer")


def _answer(unanswered):
    if unanswered:
        raise _outage()
