"""The hooks around prompts, stops and sessions, through the installed command."""

import itertools
import json
import subprocess
import threading

import pytest

from tests.fake_api import calls, says
from tests.support import ROBOTA, git, wait_until, write


class Rpc:
    def __init__(self, process):
        self._process, self._ids = process, itertools.count()
        self.frames = []

    def until(self, **wanted):
        for line in self._process.stdout:
            self.frames.append(frame := json.loads(line))
            if wanted.items() <= frame.items():
                return frame
        pytest.fail(f"robota ended before {wanted}")

    def send(self, type, **fields):
        print(
            json.dumps({"type": type, "id": next(self._ids), **fields}), file=self._process.stdin, flush=True
        )

    def call(self, type, **fields):
        self.send(type, **fields)
        response = self.until(type="response", command=type)
        assert response["success"], response
        return response["data"]

    def run(self, message):
        self.send("prompt", message=message)
        return self.until(type="agent_end")

    def close(self):
        self._process.stdin.close()
        self._process.stdout.read()
        self._process.wait(30)


@pytest.fixture
def rpc(project, api):
    processes = []

    def start(*arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes.append(subprocess.Popen([ROBOTA, "rpc", *arguments], text=True, **pipes))
        watchdog = threading.Timer(60, processes[-1].kill)  # or a missing frame would hang the test
        watchdog.daemon = True
        watchdog.start()
        return Rpc(processes[-1])

    yield start
    for process in processes:
        with process:
            process.kill()


def test_a_session_tells_its_hooks_how_it_began_and_the_model_what_they_said(robota, api, hooks):
    for event in ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"):
        hooks.on(event, hooks.listen)
    hooks.on("SessionStart", "echo The branch is frozen.", "startup|clear")
    hooks.on("UserPromptSubmit", {"hookSpecificOutput": {"additionalContext": "It is Friday."}})
    hooks.on("Stop", "echo plain text goes nowhere")
    api.script(says("One."), says("Two."), says("Three."))

    robota("-p", "go")
    assert "The branch is frozen." in api.last_user_text and "It is Friday." in api.last_user_text
    robota("-c", "-p", "more")
    assert "frozen" not in api.last_user_text and "nowhere" not in api.last_user_text
    robota("-c", "--fork", "-p", "more")

    start, prompt, stop, end = hooks.heard[:4]
    assert (prompt["prompt"], stop["last_assistant_message"], end["reason"]) == ("go", "One.", "other")
    assert [it["source"] for it in hooks.heard if "source" in it] == ["startup", "resume", "fork"]
    assert start["session_id"] == end["session_id"]


def test_a_blocked_prompt_is_neither_sent_nor_stored(robota, api, hooks):
    hooks.on("UserPromptSubmit", "echo 'It holds a password.' >&2; exit 2")

    run = robota("-p", "hunter2", "--output-format", "json")

    assert (run.returncode, api.requests) == (1, [])
    assert "It holds a password." in json.loads(run.stdout)["result"]
    assert "hunter2" not in robota("sessions", "list").stdout


def test_a_stop_hook_sends_the_model_back_at_most_eight_times(robota, api, hooks):
    hooks.on("Stop", f"{hooks.listen}; echo 'The tests fail.' >&2; exit 2")
    api.script(*(says(f"Try {number}.") for number in range(1, 10)))

    run = robota("-p", "go")

    assert (run.returncode, run.stdout) == (0, "Try 9.\n")
    assert [it["stop_hook_active"] for it in hooks.heard] == [False, *[True] * 8]
    assert "The tests fail." in api.last_user_text
    assert "8 times" in run.stderr


@pytest.mark.parametrize("ignored", [False, True])
def test_what_formatters_change_is_part_of_the_turns_undo(rpc, api, project, hooks, ignored):
    write(project / ".gitignore", "a.txt\n" if ignored else "")
    write(project / "a.txt", "old\n")
    write(project / "b.txt", "other\n")
    git(project, "add", ".")
    hooks.on("PostToolUse", "tr a-z A-Z < a.txt > ~/t && cat ~/t > a.txt; echo x >> b.txt", "Write|Edit")
    hooks.on("Stop", "echo made > c.txt")
    api.script(
        calls("Read", filePath="a.txt"), calls("Write", filePath="a.txt", content="new\n"), says("Ok.")
    )
    client = rpc("--mode", "acceptEdits")

    client.run("go")
    assert (project / "a.txt").read_text() == "NEW\n"
    assert "A hook then changed" in api.last_user_text
    client.call("undo", previewId=client.call("preview_undo")["previewId"])

    assert {path.name: path.read_text() for path in project.glob("*.txt")} == {
        "a.txt": "old\n",
        "b.txt": "other\n",
    }


def test_a_question_notifies_and_a_hooks_ask_offers_no_rule(rpc, api, project, hooks):
    hooks.before("Bash", permissionDecision="ask", permissionDecisionReason="This is production.")
    hooks.on("Notification", hooks.listen, "permission_prompt")
    api.script(calls("Bash", command="touch a"), says("Done."))
    client = rpc("--mode", "yolo")

    client.send("prompt", message="go")
    question = client.until(type="extension_ui_request", method="confirm")
    (notification,) = wait_until(lambda: hooks.heard)
    client.send("extension_ui_response", id=question["id"], value=True)
    client.until(type="agent_end")

    assert "This is production" in str(question) and not question["rules"]
    assert "Bash" in notification["message"]
    assert (project / "a").exists()


def test_compaction_and_a_new_session_meet_their_hooks(rpc, api, project, hooks):
    write(project / "hold", "")
    hooks.on("PreCompact", f"{hooks.listen}; [ ! -e hold ] || {{ echo 'Not now.' >&2; exit 2; }}", "manual")
    hooks.on("SessionStart", f"{hooks.listen}; echo Mind the style guide.", "compact|clear")
    hooks.on("SessionEnd", hooks.listen)
    api.script(says("One."), says("Two."), says("A summary."), says("Three."))
    client = rpc()
    client.run("one")
    client.run("two")

    client.send("compact")
    assert "Not now." in client.until(type="agent_end")["error"]
    (project / "hold").unlink()
    client.send("compact")
    client.until(type="agent_end")
    client.run("three")
    assert "Mind the style guide." in api.last_user_text
    client.call("new_session")
    wait_until(lambda: len(hooks.heard) == 5)
    client.close()

    told = [it.get("trigger") or it.get("source") or it["reason"] for it in hooks.heard]
    assert told == ["manual", "manual", "compact", "clear", "clear", "prompt_input_exit"]
