"""Global random generators, which belong to a rank's state as `comm.rng` does.

Were they not restored, a recovered run would draw the same numbers a second time. They are those of `random` and
`numpy.random`, and any that the user's own code keeps in a module or in the program's class.
"""

import pickle
import random
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from newt_yarn.bsp.program import Program
from newt_yarn.shipping.codec import global_generator
from newt_yarn.shipping.modules import is_installed

State = tuple[Any, ...]

_KINDS = frozenset({np.random.Generator, np.random.RandomState, random.Random})


class Generators:
    def __init__(self, kind: type[Program]) -> None:
        """Make it before any state is loaded, so that it finds the same generators in every epoch."""
        self._own = {
            f"{owner}.{name}": found
            for owner, namespace in _namespaces(kind)
            for name, found in namespace.items()
            if type(found) in _KINDS and not global_generator(found)
        }
        self._first = {name: _state_of(self._own[name]) for name in sorted(self._own)}

    def seed(self, job_seed: int, rank: int) -> None:
        """The user's own keep the seeds that they were given."""
        words = np.random.SeedSequence(job_seed, spawn_key=(rank, 1)).generate_state(8)
        random.seed(words[:4].tobytes())
        np.random.seed(words[4:])

    def get(self) -> State:
        """One that no step has used is left out: it may have no seed, and replicas would then differ."""
        used = {
            name: state
            for name, first in self._first.items()
            if pickle.dumps(state := _state_of(self._own[name])) != pickle.dumps(first)
        }
        return random.getstate(), np.random.get_state(legacy=False), *used.items()

    def put(self, state: State) -> None:
        random.setstate(state[0])
        np.random.set_state(state[1])
        used = dict(state[2:])
        for name in sorted(self._own, key=used.__contains__):  # one generator may have several names
            _set_state(self._own[name], used.get(name, self._first[name]))


def _namespaces(kind: type[Program]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and not _KINDS.isdisjoint(map(type, vars(module).values())):
            file = vars(module).get("__file__")
            if file and not is_installed(Path(file)):
                yield name, vars(module)
    for base in kind.__mro__:
        yield base.__qualname__, vars(base)
        for member in vars(base).values():  # a script's globals travel with its functions, and are in no module
            if type(member) is FunctionType:
                yield member.__module__, member.__globals__


def _state_of(generator: Any) -> Any:
    if type(generator) is random.Random:
        return generator.getstate()
    return generator.bit_generator.state if type(generator) is np.random.Generator else generator.get_state(False)


def _set_state(generator: Any, state: Any) -> None:
    if type(generator) is random.Random:
        generator.setstate(state)
    elif type(generator) is np.random.Generator:
        generator.bit_generator.state = state
    else:
        generator.set_state(state)
