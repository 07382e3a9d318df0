"""The namespaces that a session's commands share: processes, a network, and the mounts of their homes.

Each command also gets a user namespace of its own. So commands can signal each other, but none can look into
another, or into the holder, through /proc. It also tells which processes are whose.
"""

import json
import marshal
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from robota.execution.process.confine import UserNamespace

_HOLDING = ("--unshare-user", "--unshare-net", "--unshare-pid", "--as-pid-1", "--cap-add", "ALL")


class Namespaces:
    def __init__(self, bwrap: str, nsenter: str, proc: Path) -> None:
        """Blocks while the holder starts. Their /proc is mounted at `proc`. Raises OSError."""
        self.proc, self._nsenter = proc, nsenter
        self._lock = threading.Lock()
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._maps_everyone = False
        proc.mkdir(exist_ok=True)
        told, tells = socket.socketpair()
        with told:
            with theirs, tells:
                self._holder = _start_holder(bwrap, proc, theirs, tells)
            with suppress(OSError, ValueError):  # bubblewrap says why
                self._pid = _first_process(told)
                self._map_users()
                told.send(b".")
        if not self._channel.recv(1):
            self._channel.close()
            raise OSError(self._holder.communicate()[1].decode(errors="replace").strip())

    def _map_users(self) -> None:
        """The user is root in there, in order to mount. The real root also keeps sight of other users."""
        process = Path(f"/proc/{self._pid}")
        if os.getuid() == 0:
            with suppress(PermissionError):
                (process / "gid_map").write_text(_all_known("gid_map"))
                (process / "uid_map").write_text(_all_known("uid_map"))
                self._maps_everyone = True
                return
        if not (process / "gid_map").read_text():
            (process / "setgroups").write_text("deny")
            (process / "gid_map").write_text(f"0 {os.getgid()} 1")
        (process / "uid_map").write_text(f"0 {os.getuid()} 1")

    @property
    def is_alive(self) -> bool:
        return self._holder.poll() is None

    def ask(self, name: str, *arguments: str | int) -> Any:
        """Have a function of holder.py run inside. Raises OSError."""
        with self._lock:
            self._channel.send(marshal.dumps((name, *arguments)))
            answer, descriptors, _, _ = socket.recv_fds(self._channel, 65_536, 1)
        result, error = marshal.loads(answer) if answer else (None, "the sandbox has ended")
        if error:
            raise OSError(error)
        return descriptors[0] if descriptors else result

    def new_socket(self, family: int) -> socket.socket:
        made = socket.socket(fileno=self.ask("socket", int(family)))
        made.set_inheritable(False)
        made.setblocking(False)
        return made

    def entry(
        self, owners: Collection[int], *, with_network: bool, until: ExitStack
    ) -> tuple[list[str], UserNamespace]:
        """The argv that leads in, for one command. If it runs as root, it can act for these `owners` too.

        What follows the argv stays outside the process namespace, and only its children are born there. So
        `pkill -f` does not find bubblewrap, which has the whole command among its arguments.
        """
        users, groups = f"{os.getuid()} 0 1", f"{os.getgid()} 0 1"
        if self._maps_everyone:
            users, groups = "\n".join(f"{each} {each} 1" for each in {0, *owners}), _all_known("gid_map")
        descriptor, inode = self.ask("user_namespace", str(self.proc), users, groups)
        until.callback(self._forget, descriptor)
        nsenter = [self._nsenter, "--preserve-credentials"]
        shared = ["--user", "--mount", "--pid", *(["--net"] if with_network else []), "--no-fork"]
        own = f"--user=/proc/{self._pid}/fd/{descriptor}"
        argv = [*nsenter, *shared, "--target", str(self._pid), "--", *nsenter, own, "--"]
        return argv, UserNamespace(inode, self._pid)

    def _forget(self, descriptor: int) -> None:
        with suppress(OSError):
            self.ask("close", descriptor)

    def dead_ends(self) -> int:
        """How often the network has had no route for a program, or no name server."""
        with suppress(OSError):
            rows = [line.split() for line in Path(f"/proc/{self._pid}/net/snmp").read_text().splitlines()]
            pairs = (
                pair
                for names, values in zip(rows[::2], rows[1::2], strict=True)
                for pair in zip(names, values, strict=True)
            )
            return sum(int(value) for name, value in pairs if name in ("OutNoRoutes", "NoPorts"))
        return 0

    def close(self) -> None:
        self._channel.close()
        self._holder.communicate()


def _start_holder(
    bwrap: str, proc: Path, channel: socket.socket, tells: socket.socket
) -> "subprocess.Popen[bytes]":
    """bubblewrap names its first process on `tells`, and waits there until that has its users."""
    second = tells.dup()
    with second:
        waiting = ["--info-fd", str(tells.fileno()), "--userns-block-fd", str(second.fileno())]
        holder = [sys.executable, "-I", "-S", str(Path(__file__).with_name("holder.py"))]
        return subprocess.Popen(
            [bwrap, *_HOLDING, *waiting, "--dev-bind", "/", "/", "--proc", str(proc), "--", *holder],
            stdin=channel.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[tells.fileno(), second.fileno()],
            cwd="/",
            env={name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")},
            start_new_session=True,  # out of reach of Ctrl-C
        )


def _first_process(told: socket.socket) -> int:
    text = b""
    while b"}" not in text and (more := told.recv(4096)):
        text += more
    return int(json.loads(text)["child-pid"])


def _all_known(table: str) -> str:
    """A map that keeps every id of robota's own namespace as it is."""
    rows = map(str.split, Path("/proc/self", table).read_text().splitlines())
    return "\n".join(f"{first} {first} {length}" for first, _, length in rows)
