"""What every user of the spawner can rely on."""

import asyncio
import gc
import os
import signal
import socket
import threading
from contextlib import nullcontext

import pytest

from robota.execution.process import launcher
from robota.execution.process.capture import MAX_STREAM_BYTES, Captured, capture
from robota.execution.process.process import Process, Program
from tests.execution.process.broods import BROOD, living, until
from tests.execution.process.wrapping import Wrapping
from tests.support import is_alive, write


def sh(script, directory, **more):
    return Program(["/bin/sh", "-c", script], directory, os.environ, **more)


async def test_the_streams_are_kept_apart_or_merged_in_order(tmp_path):
    program, merged = sh("echo 1; echo 2 >&2; echo 3; exit 4", tmp_path), bytearray()
    await Process(program, merged.extend).ended
    assert merged == b"1\n2\n3\n"
    assert await capture(program, nullcontext()) == Captured(4, b"1\n3\n", b"2\n")


async def test_input_of_any_size_arrives_while_the_output_is_read(tmp_path):
    data = os.urandom(1_000_000)
    assert (await capture(sh("cat", tmp_path, input=data), nullcontext())).stdout == data
    assert await capture(sh("true", tmp_path, input=data), nullcontext()) == Captured(0)


async def test_an_open_input_allows_a_dialogue(tmp_path):
    heard = asyncio.Queue()
    process = Process(sh("cat", tmp_path, input=None), heard.put_nowait)
    for line in (b"one\n", b"two\n"):
        process.stdin.write(line)
        assert await heard.get() == line
    process.stdin.finish()
    await process.ended
    assert process.exit_code == 0


async def test_a_bare_name_is_looked_up_on_the_programs_own_path(tmp_path):
    write(tmp_path / "bin/tool", "#!/bin/sh\necho mine\n").chmod(0o755)
    found, missing = [
        await capture(Program(["tool"], tmp_path, {"PATH": path}), nullcontext()) for path in ("bin", "/bin")
    ]
    assert found == Captured(0, b"mine\n")
    assert missing == Captured(failure="tool: No such file or directory")


async def test_a_wrapper_is_given_the_argv_and_the_directory(tmp_path):
    program = Program(
        ["a", "b"], tmp_path, {}, confine=Wrapping(lambda argv, at: ["/bin/echo", str(at), *argv])
    )
    assert (await capture(program, nullcontext())).stdout.decode() == f"{tmp_path} a b\n"


async def test_captured_output_is_bounded_and_the_program_still_finishes(tmp_path):
    ended = await capture(sh("head -c 5000000 /dev/zero; echo done >&2", tmp_path), nullcontext())
    assert (ended.exit_code, len(ended.stdout), ended.stderr) == (0, MAX_STREAM_BYTES, b"done\n")


async def test_a_time_limit_ends_all_that_the_program_started(tmp_path):
    limit = asyncio.timeout(None)
    running = asyncio.create_task(capture(sh(f"echo so far; {BROOD}; wait", tmp_path), limit))
    await until((tmp_path / "ready").exists)
    limit.reschedule(0)
    assert await running == Captured(None, b"so far\n", timed_out=True)
    assert not living(tmp_path)


async def test_a_reader_that_has_had_enough_or_fails_ends_the_program(tmp_path):
    program = sh("echo $$ >pid; exec yes", tmp_path)
    assert await capture(program, nullcontext(), lambda chunk: False) == Captured()
    assert not is_alive((tmp_path / "pid").read_text())
    with pytest.raises(ZeroDivisionError):
        await capture(program, nullcontext(), lambda chunk: 1 / 0)
    assert not is_alive((tmp_path / "pid").read_text())


def test_what_is_left_running_can_go_on_printing_until_the_event_loop_ends(tmp_path):
    later = "(until [ -e go ]; do sleep 0.02; done; seq 200000 && touch printed) &"

    async def main():
        assert await capture(sh(f"{BROOD}; {later} echo ok", tmp_path), nullcontext()) == Captured(0, b"ok\n")
        (tmp_path / "go").touch()
        await until((tmp_path / "printed").exists)
        assert living(tmp_path)

    asyncio.run(main())
    asyncio.run(until(lambda: not living(tmp_path)))


async def test_a_program_that_loses_its_supervisor_has_no_exit_code(tmp_path):
    assert await capture(sh("sleep 0.3; kill -9 $PPID; sleep 600", tmp_path), nullcontext()) == Captured()


async def test_no_descriptor_is_leaked_however_a_program_ends(tmp_path):
    await Process(sh("true", tmp_path), print).ended  # starts the launcher, which stays
    gc.collect()  # or an earlier test's garbage could make up for a leak
    before = len(os.listdir("/dev/fd"))
    await capture(sh("true", tmp_path, input=b"x" * 200_000), nullcontext())
    await capture(sh("true", tmp_path / "gone"), nullcontext())
    await capture(sh("yes", tmp_path), nullcontext(), lambda chunk: False)
    await Process(sh("cat", tmp_path, input=None), print).stop()
    await until(lambda: len(os.listdir("/dev/fd")) <= before)  # a channel closes after its program's exit


async def test_descriptors_stay_open_until_the_launcher_has_received_them(tmp_path, monkeypatch):
    await capture(sh("true", tmp_path), nullcontext())
    pid, send_fds, open_meanwhile = launcher.LAUNCHER._running[0].pid, socket.send_fds, []

    def look_and_release(descriptors):
        open_meanwhile.extend(os.path.exists(f"/dev/fd/{each}") for each in descriptors)
        os.kill(pid, signal.SIGCONT)

    def send(channel, data, descriptors):
        os.kill(pid, signal.SIGSTOP)
        threading.Timer(0.2, look_and_release, [descriptors]).start()
        return send_fds(channel, data, descriptors)

    monkeypatch.setattr(socket, "send_fds", send)
    assert await capture(sh("echo hi", tmp_path), nullcontext()) == Captured(0, b"hi\n")
    assert open_meanwhile == [True] * 4
