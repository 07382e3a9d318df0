"""The launcher and its supervisors, as a Bash call meets them."""

import os
import signal
import subprocess

import pytest

from robota.execution.process import supervisor
from tests.execution.process.broods import BROOD, living, processes, program, until
from tests.support import wait_until


def test_no_process_outlives_a_killed_robota(tmp_path):
    work = tmp_path / "work"
    with subprocess.Popen(program(tmp_path, f"{BROOD}; wait")) as parent:
        wait_until((work / "ready").exists)
        assert living(work)
        parent.send_signal(signal.SIGKILL)
    wait_until(lambda: not living(work))


async def test_commands_leak_no_descriptors(call):
    await call("Bash", command="true")  # starts the launcher, which stays
    before = len(os.listdir("/dev/fd"))
    for _ in range(3):
        await call("Bash", command="true")
    assert len(os.listdir("/dev/fd")) == before


@pytest.mark.skipif(not os.path.exists("/bin/ps"), reason="ps is not installed")
def test_processes_are_found_without_proc():
    assert supervisor.processes_from_ps()[os.getpid()] == (os.getppid(), os.getpgrp())


async def test_a_command_is_stopped_even_if_its_supervisor_is_killed(call, work):
    result = await call("Bash", command="sleep 600 & echo $! $$ >pids; sleep 0.3; kill -9 $PPID; wait")
    assert (result.text, result.is_error) == ("Killed", True)
    await until(lambda: not living(work))


async def launcher_of(call):
    return int(
        (await call("Bash", command="ps -o ppid= -p $PPID || cut -d' ' -f4 /proc/$PPID/stat")).text.split()[
            -1
        ]
    )


async def test_commands_share_one_launcher_and_a_dead_one_is_replaced(call, work):
    first = await launcher_of(call)
    assert await launcher_of(call) == first != os.getpid()
    await call("Bash", command=BROOD)
    os.kill(first, signal.SIGKILL)
    await until(lambda: not living(work))
    assert await launcher_of(call) != first


async def test_a_command_inherits_no_descriptor_but_its_three(call):
    await call("Bash", command="sleep 600", background=True)
    listed = (await call("Bash", command="ls /dev/fd")).text.split()
    assert listed == subprocess.check_output(["ls", "/dev/fd"], text=True).split()


def test_neither_launcher_nor_supervisor_outlives_a_killed_robota(tmp_path):
    work = tmp_path / "work"
    with subprocess.Popen(program(tmp_path, "echo $PPID >pid; touch ready; sleep 600")) as parent:
        wait_until((work / "ready").exists)
        its_supervisor = int((work / "pid").read_text())
        helpers = {its_supervisor, processes()[its_supervisor][0]}
        parent.kill()
    wait_until(lambda: not helpers & set(processes()))
