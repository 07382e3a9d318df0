"""Undo's two invariants, over thousands of random sequences."""

import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tests.bench.measure import show
from tests.support import write
from tests.undo import sequences


def play(template, seed):
    scratch = template.with_name(str(os.getpid()))
    scratch.mkdir(exist_ok=True)
    return sequences.play(seed, template, scratch)


def invariant(project, count=5_000):
    write(Path.home() / ".gitconfig", "[user]\nname = bench\nemail = bench@example.invalid\n")
    template = sequences.make_template(project.with_name("template"))
    with ProcessPoolExecutor() as pool:
        try:
            checked = sum(pool.map(partial(play, template), range(count)), Counter())
        finally:
            pool.shutdown(cancel_futures=True)
    show("sequences that kept both invariants", f"{count:,}")
    show("undos and redos", f"{checked['reversals']:,}", f"{checked['kills']:,} of them killed")
    show("files that they changed", f"{checked['files']:,}")
    show("reverses that brought content back", f"{checked['reverses']:,}")
    show("of a database", f"{checked['databases']:,}")
    show(
        "commands undone at once and in full",
        f"{checked['round_trips']:,}",
        f"{checked['with_git']:,} moved git",
    )
