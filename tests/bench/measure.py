"""Timing a process, and a scripted API that costs every client the same."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

from tests.fake_api import FakeApi, says

RUNS = 5  # after one that warms the caches


@dataclass(frozen=True)
class Finished:
    started: float
    seconds: float
    megabytes: float  # the peak resident size of the largest process


def run(command, cwd, env=None):
    # A forked child starts with its parent's size as its peak, so a small process stands in between.
    peak = "import os,sys; _,s,u=os.wait4(os.spawnvp(os.P_NOWAIT,sys.argv[2],sys.argv[2:]),0)"
    peak += "; open(sys.argv[1],'w').write(f'{t} {time.time()-t} {u.ru_maxrss}'); sys.exit(s>0)"
    with tempfile.NamedTemporaryFile("r") as report, tempfile.TemporaryFile() as output:
        wrapped = [sys.executable, "-IS", "-c", f"import time; t=time.time(); {peak}", report.name, *command]
        env = os.environ | {"PWD": str(cwd)} | (env or {})
        if subprocess.call(wrapped, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output):
            output.seek(0)
            raise RuntimeError(f"{command[0]} failed: {output.read()[-2000:].decode(errors='replace')}")
        started, seconds, size = map(float, report.read().split())
    return Finished(started, seconds, size / (1e6 if sys.platform == "darwin" else 1e3))


def median(measure):
    return in_turn([measure])[0]


def timed(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def sdk_import_seconds():
    return run([sys.executable, "-c", "import anthropic"], "/").seconds


def in_turn(measures, runs=RUNS):
    """The median of each, taken in rounds, so that a slow moment of the machine falls on all of them."""
    rounds = [[measure() for measure in measures] for _ in range(runs + 1)][1:]
    return [_median(column) for column in zip(*rounds, strict=True)]


def _median(values):
    """Of numbers, or of each field of named tuples."""
    if isinstance(values[0], tuple):
        return values[0]._make(map(statistics.median, zip(*values, strict=True)))
    return statistics.median(values)


def show(what, value, remark=""):
    print(f"  {what:58}{value:>12}  {remark}", flush=True)


def against(what, figure, target, unit):
    """A figure of robota's beside its target. A ratio of 1 or less meets it."""
    verdict = "met" if figure <= target else "MISSED"
    show(what, f"{figure:.1f} {unit}", f"target {target:.1f} {unit}, ratio {figure / target:.2f}: {verdict}")


class QuickApi(FakeApi):
    """Checks nothing and parses only the first request, so that the time between two is the client's."""

    def __init__(self, steps, thinks=0):
        """It takes `thinks` seconds over its first reply, which do not count towards the turn."""
        super().__init__()
        self.thinks = thinks
        self.script(*steps)
        self.arrivals, self.first = [], None

    def answer(self, data, headers):
        body = {"model": "claude-sonnet-5-6"}
        if b'"input_schema"' not in data:  # a peer's side request, for a title
            return body, says("title")
        if self.thinks and not self.arrivals:
            time.sleep(self.thinks)
        self.arrivals.append(time.time())
        self.first = self.first or json.loads(data)
        self.last_data = data
        return body, self.steps.popleft()
