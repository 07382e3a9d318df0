"""Whether the sandbox works here, and if not, how to mend that."""

import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from robota.core.errors import UsageError
from robota.system.programs import distrust, find_program

_TRIAL = ("--unshare-all", "--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

_WAY_OUT = "or do without the sandbox (--mode auto, --sandbox, sandbox.enabled)."
_APPARMOR_REMEDY = """\
AppArmor keeps programs from using user namespaces, as on Ubuntu 24.04 and later. Allow it for bwrap alone:
  echo 'abi <abi/4.0>, profile bwrap {program} flags=(unconfined) {{ userns, }}' |
    sudo tee /etc/apparmor.d/bwrap
  sudo systemctl reload apparmor"""


def find_bubblewrap(workspace: Iterable[Path] = ()) -> str:
    """The path of a bubblewrap that has just been seen to work. A project cannot supply its own."""
    if sys.platform != "linux":
        raise UsageError(f"The sandbox needs Linux. Run robota in a Linux container, {_WAY_OUT}")
    distrust(path for path in workspace if path != Path("/"))
    if not (program := find_program("bwrap")):
        raise UsageError(f"The sandbox needs bwrap, which is not on PATH. Install bubblewrap, {_WAY_OUT}")
    trial = [program, *_TRIAL, "--", "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = str(error)
    else:
        if done.returncode == 0:
            find_nsenter()
            return program
        reason = " ".join(done.stderr.decode(errors="replace").split()) or f"exit code {done.returncode}"
    remedy = f"Let bwrap create user namespaces (containers often forbid it), {_WAY_OUT}"
    with suppress(OSError):
        if APPARMOR_SWITCH.read_text().strip() == "1":
            remedy = _APPARMOR_REMEDY.format(program=os.path.realpath(program))
    raise UsageError(f"The sandbox does not work here: {reason.rstrip('.')}. {remedy}")


def find_nsenter() -> str:
    if program := find_program("nsenter") or find_program("nsenter", {"PATH": os.defpath}):
        return program
    raise UsageError(f"The sandbox needs nsenter, which is not on PATH. Install util-linux, {_WAY_OUT}")
