"""Times Glob and Grep beside bare ripgrep, and an undo snapshot: python -m tests.search.bench [FILES]"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from robota.tools.base import Run, Workspace
from robota.tools.registry import TOOLS, parse_arguments
from robota.undo.store import UndoStore
from tests.support import git, write

CASES = [
    ("Grep", "needle", ["-n", "needle"]),
    ("Grep", "absent", ["-n", "absent"]),
    ("Grep", "line 7 ", ["-n", "line 7 "]),
    ("Glob", "**/*77.py", ["--files", "-g", "**/*77.py"]),
    ("Glob", "**/*", ["--files"]),
]


async def seconds(action, *arguments):
    started = time.perf_counter()
    await action(*arguments)
    return time.perf_counter() - started


async def compare(root):
    async def bare(arguments):
        subprocess.run(["rg", "--no-config", *arguments, "."], cwd=root, capture_output=True)

    async def tool(name, pattern, environment):
        run = Run(Workspace(root, root, root, environment))
        await TOOLS[name].run(parse_arguments(TOOLS[name], {"pattern": pattern}), run)

    for name, pattern, arguments in CASES:
        pairs = [
            (await seconds(bare, arguments), await seconds(tool, name, pattern, os.environ)) for _ in range(7)
        ]
        theirs, ours = map(statistics.median, zip(*pairs, strict=True))
        fallback = await seconds(tool, name, pattern, {"PATH": ""})
        print(f"{name} {pattern!r}: rg {theirs:.2f} s, robota {ours:.2f} s ({ours / theirs:.2f})", end="")
        print(f", without rg {fallback:.1f} s")


def snapshots(root, directory):
    store = UndoStore(directory, root, lambda path: True)
    for attempt in ("first", "later"):
        started = time.perf_counter()
        if snapshot := store.snapshot():
            store.changes_since(snapshot)
        print(f"Undo, {attempt} command: {time.perf_counter() - started:.2f} s", *store.take_notices())


def main(files):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "project").resolve()
        body = "".join(f"line {number} of an ordinary source file\n" for number in range(60))
        for number in range(files):
            text = f"{body}{number} {'needle' * (number % 1000 == 0)}\n"
            write(root / f"d{number // 2000}/e{number // 20}/f{number}.py", text)
        git(root, "init", "-q")
        asyncio.run(compare(root))
        snapshots(root, Path(scratch, "undo"))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
