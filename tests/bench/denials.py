"""The invariant of denials, over hundreds of random sequences."""

import os
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from tests.bench.measure import show
from tests.execution.guard.sequences import Sequence
from tests.fake_api import FakeApi
from tests.support import git, write


def play(case):
    with tempfile.TemporaryDirectory() as scratch, FakeApi() as api:
        home, project = Path(scratch).resolve() / "home", Path(scratch).resolve() / "project"
        write(home / ".gitconfig", "[user]\nname = bench\nemail = bench@example.invalid\n")
        os.environ.update(HOME=str(home), ANTHROPIC_BASE_URL=api.url)
        git(scratch, "init", "-q", "-b", "main", project)
        sequence = Sequence(*case, project, api)
        try:
            denials = sequence.play()
        except AssertionError as error:
            print(f"seed {case[0]} in {case[1]}: {error}", flush=True)
            return Counter(broken=1)
        return Counter(kept=1, calls=len(sequence.played), denials=denials, kills=sequence.kills)


def invariant(project, seeds=range(100)):
    with ProcessPoolExecutor() as pool:
        counted = sum(pool.map(play, product(seeds, ("yolo", "acceptEdits", "auto"))), Counter())
    show("sequences that kept the invariant", f"{counted['kept']:,}", f"{counted['broken']:,} broke it")
    show("calls", f"{counted['calls']:,}", f"{counted['kills']:,} of them killed")
    show("denials in the runs that ended", f"{counted['denials']:,}")
