"""Getting a supervisor for a program. Starting Python is slow, so one is started once, and it forks them."""

import atexit
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_ANSWER_SECONDS = 30


class Launcher:
    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.Lock()  # a program may run sessions in several threads

    def warm_up(self) -> None:
        """Start the launcher ahead of need, without waiting for it."""
        with self._lock, suppress(OSError):  # `launch` tries again, and reports it
            self._running = self._running or _start()

    def launch(self, descriptors: Sequence[int]) -> None:
        """Hand a new supervisor its channel and streams. A launcher that has died is replaced."""
        with self._lock:
            if self._running:
                with suppress(ConnectionError, TimeoutError):
                    _hand_over(self._running[1], descriptors)
                    return
                self.close()
            self._running = _start()
            _hand_over(self._running[1], descriptors)

    def close(self) -> None:
        if self._running:
            (program, requests), self._running = self._running, None
            requests.close()
            program.kill()
            program.wait()


def _hand_over(requests: socket.socket, descriptors: Sequence[int]) -> None:
    """Returns once they have arrived: macOS can discard a descriptor that is closed while in flight."""
    requests.settimeout(_ANSWER_SECONDS)
    socket.send_fds(requests, [b"."], descriptors)
    if not requests.recv(1):
        raise ConnectionError("robota's launcher has ended")


def _start() -> tuple["subprocess.Popen[bytes]", socket.socket]:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        program = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")), str(os.getpid())],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")},
            start_new_session=True,  # out of reach of Ctrl-C and Ctrl-Z
        )
        return program, ours.dup()


LAUNCHER = Launcher()
atexit.register(LAUNCHER.close)
os.register_at_fork(after_in_child=lambda: Launcher.__init__(LAUNCHER))  # a forked program starts its own
