import json
import os
import pty
import signal
import subprocess
import threading

import pytest

from robota.frontends.rpc.protocol import MAX_LINE_BYTES
from robota.sessions.catalog import list_sessions
from tests.fake_api import calls, says, stalls
from tests.support import ROBOTA, wait_until, write


@pytest.fixture
def start(project, api):
    processes = []

    def launch(*arguments, stdin=subprocess.PIPE):
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen([ROBOTA, "rpc", *arguments], **pipes))
        return processes[-1]

    yield launch
    for process in processes:
        with process:
            process.kill()


def send(process, **command):
    process.stdin.write(json.dumps(command).encode() + b"\n")
    process.stdin.flush()


def read_until(process, type):
    watchdog = threading.Timer(30, process.kill)
    watchdog.start()
    frames = (frame for frame in map(json.loads, process.stdout) if frame["type"] in (type, "error"))
    frame = next(frames, {})
    watchdog.cancel()
    assert frame.get("type") == type, frame
    return frame


def test_every_line_of_a_file_is_answered_in_order_whatever_it_holds(start, tmp_path, home):
    write(home / ".robota/settings.json", {"defaultMod": "plan"})
    lines = [
        b"not json",
        b"",
        b"x" * (MAX_LINE_BYTES + 100_000),
        '{"type": "get_state", "id": "a\u2028b"}\r'.encode(),
        b'{"type": "get_messages", "id": 7}',
    ]
    with write(tmp_path / "commands", b"\n".join(lines)).open() as file:
        process = start(stdin=file)
    output, _ = process.communicate(timeout=60)

    ready, notice, bad, long, state, messages, end = map(json.loads, output.splitlines())
    assert (ready["type"], notice["method"]) == ("ready", "notify")
    assert "not JSON" in bad["error"]
    assert "longer than" in long["error"]
    assert (state["id"], messages["id"]) == ("a\u2028b", 7)
    assert (end, process.returncode) == ({"type": "process_exit", "code": 0}, 0)


@pytest.mark.parametrize(("number", "code"), [(None, 0), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_the_end_of_input_or_a_signal_aborts_the_run_and_saves_it(start, api, number, code):
    api.script(stalls("Half"))
    process = start()
    send(process, type="prompt", message="a long task")
    read_until(process, "message_update")

    process.send_signal(number) if number else process.stdin.close()

    assert read_until(process, "agent_end")["status"] == "aborted"
    assert (process.wait(30), process.stderr.read()) == (code, b"")
    assert "Half" in (list_sessions()[0].directory / "entries.jsonl").read_text()


def test_a_piped_prompt_is_told_why_it_is_aborted(start, api):
    api.script(stalls())
    process = start()
    send(process, type="prompt", message="go")
    read_until(process, "message_start")
    wait_until(lambda: api.requests)

    process.stdin.close()

    assert "Keep the input open" in read_until(process, "extension_ui_request")["message"]
    assert read_until(process, "message_end")["message"]["stopReason"] == "aborted"


def test_a_terminal_can_be_the_input(start):
    keyboard, terminal = pty.openpty()
    process = start(stdin=terminal)

    os.write(keyboard, b'{"type": "get_state"}\n\x04')

    assert read_until(process, "response")["success"]
    assert process.wait(30) == 0
    os.close(keyboard)
    os.close(terminal)


def test_a_reader_that_stalls_does_not_hold_up_the_run_and_one_that_leaves_ends_it(start, api, project):
    api.script(says("word " * 40_000), calls("Write", filePath="late.txt", content="x"), says("Done."))
    process = start("--mode", "acceptEdits")

    send(process, type="prompt", message="fill the pipe")
    send(process, type="follow_up", message="and go on")
    wait_until((project / "late.txt").exists)
    process.stdout.close()

    assert (process.wait(30), process.stderr.read()) == (0, b"")
