"""What Linux shows of robota's own process to every other that the user runs."""

import os
from contextlib import suppress

_FIRST_FIELD = 3  # of /proc/PID/stat, after the name
_ENVIRONMENT_FIELDS = (50, 51)


def conceal_environment() -> None:
    """Blank /proc/PID/environ, where a command could read the keys that were left out of its own."""
    with suppress(OSError, IndexError), open("/proc/self/stat", "rb") as status:
        fields = status.read().rpartition(b")")[2].split()
        start, end = (int(fields[number - _FIRST_FIELD]) for number in _ENVIRONMENT_FIELDS)
        for name, value in os.environb.items():
            if name and b"=" not in name:
                os.putenv(name, value)  # the C library makes a copy, and uses that from now on
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            memory.seek(start)
            memory.write(bytes(end - start))
