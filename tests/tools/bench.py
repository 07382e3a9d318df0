"""Peak memory and time on very large input: `python -m tests.tools.bench`. Needs 1 GB of disk."""

import asyncio
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.tools.calling import Caller

LINES = "yes 'a line of text, forty bytes long, x y z' | head -c"
LONG_LINE = "head -c 20000000 /dev/zero | tr '\\0' x >f; echo END >>f"
CASES = {  # a command that makes the file, the tool, and its arguments
    "Read, 4 KB file": (f"{LINES} 4000 >f", "Read", {"filePath": "f"}),
    "Read, start of a 1 GB file": (f"{LINES} 1000000000 >f", "Read", {"filePath": "f"}),
    "Read, end of a 1 GB file": (f"{LINES} 1000000000 >f", "Read", {"filePath": "f", "offset": 25_000_000}),
    "Read, 20 MB line": (LONG_LINE, "Read", {"filePath": "f"}),
    "Edit, 20 MB line": (LONG_LINE, "Edit", {"filePath": "f", "oldString": "END", "newString": "FIN"}),
    "Edit, 111,111 of 200,000 lines": (
        "seq 200000 | sed 's/^/n/' >f",
        "Edit",
        {"filePath": "f", "oldString": "n1", "newString": "m1", "replaceAll": True},
    ),
    "Bash, `true`": ("true", "Bash", {"command": "true"}),
    "Bash, 1 GB of output": ("true", "Bash", {"command": f"{LINES} 1000000000"}),
}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


async def measure(case, directory):
    setup, tool, arguments = CASES[case]
    call = Caller(directory)
    subprocess.run(setup, shell=True, cwd=call.root, check=True)
    await call(tool)  # refused, but it builds the argument model
    memory, start = peak_megabytes(), time.perf_counter()
    result = await call(tool, **arguments)
    assert not result.is_error, result.text
    print(f"| {case} | {peak_megabytes() - memory:.1f} MB | {time.perf_counter() - start:.2f} s |")


if __name__ == "__main__":
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(measure(sys.argv[1], Path(scratch)))
    else:
        for name in CASES:  # a process each, since a peak never falls
            subprocess.run([sys.executable, "-m", "tests.tools.bench", name], check=True)
