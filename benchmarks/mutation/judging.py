"""The slips of a seed, each with the oracle's answer."""

import random
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass
from functools import lru_cache
from multiprocessing import get_context

from benchmarks.mutation.drawing import draw, slips_in
from benchmarks.mutation.libraries import choose, load
from benchmarks.mutation.oracle import Change, Oracle
from benchmarks.mutation.slips import Slip


@dataclass
class Trial:
    target: str
    slip: Slip
    change: Change | None
    red: bool | None = None  # the gate's answer, once it is asked
    remark: str = ""  # why that is neither plainly red nor green
    is_portable: bool = False  # the unchanged optimizer is green under other CPU kernels
    tests_fail: bool | None = None  # the library's own

    @property
    def library(self):
        return self.target.partition(":")[0]

    @property
    def key(self):
        return self.target, asdict(self.slip)


def trials(libraries, seed, pattern, cache, limit):
    """A list for each optimizer whose target holds `pattern`."""
    with _Worker() as worker:
        for library in libraries:
            key = "drawn", asdict(library), seed
            for target in cache.get(key, worker, choose, library, seed):
                if pattern not in target:
                    continue
                drawn = cache.get(("slips", target, seed), worker, _draw, target, library, seed)
                found = [Trial(target, Slip(**fields), None) for fields in drawn]
                for trial in found:
                    change = cache.get(("oracle", trial.key), _judge, worker, trial, limit)
                    trial.change = change and Change(**change)
                yield found


class _Worker:
    """One process for all: JAX keeps its compiled operations, and ours stays fit to fork."""

    def __enter__(self):
        self._pool = ProcessPoolExecutor(1, get_context("fork"))
        return self

    def __exit__(self, *error):
        self._pool.shutdown()

    def __call__(self, function, *arguments):
        try:
            return self._pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            self.__enter__()
            raise


@lru_cache(1)
def _oracle(target):
    return Oracle(load(target))


def _draw(target, library, seed):
    lines = _oracle(target).lines
    slips = [
        slip
        for module in sorted({module for module, _ in lines})
        for slip in slips_in(module, {line for where, line in lines if where == module})
    ]
    return [asdict(slip) for slip in draw(slips, library.slips, random.Random(f"{seed} {target}"))]


def _judge(worker, trial, limit):
    try:
        change = worker(_change, trial, limit)
    except BrokenProcessPool:
        change = Change("one of the cases", "it ends the process", silent=False)
    return change and asdict(change)


def _change(trial, limit):
    return _oracle(trial.target).change(trial.slip, limit)
