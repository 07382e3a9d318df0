"""What people and scripts see of a put-back, also after a stop or a kill."""

import json
import os
import signal
import subprocess
import time

import pytest

from robota.sessions.catalog import sessions_dir
from tests.execution.guard.scene import RULE, changed_by, displaced, hidden, shell
from tests.fake_api import calls, says
from tests.repl.driver import Tty
from tests.rpc.conftest import Client
from tests.support import ROBOTA, git, wait_until, write

FLAGS = ("--mode", "yolo", "--disallowedTools", RULE)
CHANGE = "echo x > migrations/001.sql; echo x > src/app.py"
QUESTION = "Put it back? [y/N]"


def is_as_it_was(root):
    return git(root, "status", "--porcelain", "migrations") == ""


def interrupt(api, root, line, number, *flags):
    """Send robota a signal once the line has run, while its command still does."""
    api.script(calls("Bash", command=hidden(f"{line}; touch ../ready; sleep 60")))
    with subprocess.Popen([ROBOTA, *flags, "-p", "go"], cwd=root, stdin=subprocess.DEVNULL) as process:
        wait_until((root.parent / "ready").exists)
        process.send_signal(number)


def test_a_script_gets_a_denial_and_the_log_has_the_facts(robota, api, root):
    api.script(calls("Bash", command=hidden(CHANGE)), says("Done."))

    done = robota(*FLAGS, "--fail-on-denial", "--output-format", "json", "-p", "go")

    result = json.loads(done.stdout)
    assert done.returncode == 3 and [each["tool_name"] for each in result["permission_denials"]] == ["Bash"]
    assert "migrations/001.sql" in done.stderr and RULE in done.stderr and is_as_it_was(root)
    entries = json.loads(robota("sessions", "export", result["session_id"], "--format", "json").stdout)[
        "entries"
    ]
    [checked] = [entry for entry in entries if entry["type"] == "checked"]
    assert [(each["path"], each["how"]) for each in checked["breaches"]] == [
        (f"{root}/migrations/001.sql", "changed")
    ]
    assert RULE in robota("sessions", "export", result["session_id"]).stdout

    robota("sessions", "delete", result["session_id"], "--yes")
    assert displaced() == {}


def test_the_kept_version_outlasts_a_session_that_is_not_saved(robota, api, root):
    api.script(calls("Bash", command=hidden(CHANGE)), says("Done."))

    robota(*FLAGS, "--no-session-persistence", "-p", "go")

    assert displaced() == {"migrations/001.sql": "x\n"}


def test_piped_input_is_not_taken_for_an_answer(robota, api, root):
    api.script(calls("Bash", command=hidden(CHANGE)), says("Done."))

    robota(*FLAGS, input="go\n")

    assert is_as_it_was(root)


def test_a_stopped_command_is_checked_too(api, root):
    interrupt(api, root, CHANGE, signal.SIGTERM, *FLAGS)

    assert is_as_it_was(root) and (root / "src/app.py").read_text() == "x\n"


def test_after_a_kill_the_resume_does_the_check(robota, api, root):
    interrupt(api, root, f"{CHANGE}; git commit -qam work", signal.SIGKILL, *FLAGS)
    api.script(says("Done."))

    done = robota(*FLAGS, "--fail-on-denial", "-c", "-p", "go on")

    assert done.returncode == 3 and RULE in done.stderr and RULE in json.dumps(api.last_request["messages"])
    assert is_as_it_was(root) and changed_by(root) == ["src/app.py"]


def test_what_the_user_did_long_after_the_kill_is_left(robota, api, root):
    interrupt(api, root, "touch a", signal.SIGKILL, *FLAGS)
    [copy] = sessions_dir().glob("*/project-copy")
    os.utime(copy, (time.time() - 3600,) * 2)
    shell(root, f"{CHANGE}; git commit -qam mine; echo y > migrations/001.sql")
    head = git(root, "rev-parse", "HEAD")
    api.script(says("Done."))

    done = robota(*FLAGS, "--fail-on-denial", "-c", "-p", "go on")

    assert done.returncode == 0 and "migrations/001.sql" in done.stderr
    assert (git(root, "rev-parse", "HEAD"), (root / "migrations/001.sql").read_text()) == (head, "y\n")


def test_a_resume_remembers_what_a_bypass_mode_had_opened(robota, api, root):
    interrupt(api, root, "echo x > .envrc", signal.SIGKILL, "--mode", "yolo")
    api.script(says("Done."))

    assert robota("--fail-on-denial", "-c", "-p", "go on").returncode == 0
    assert (root / ".envrc").exists()


def test_a_fork_says_that_it_cannot_check(robota, api, root):
    interrupt(api, root, CHANGE, signal.SIGKILL, *FLAGS)
    api.script(says("Done."))

    assert "cannot be checked" in robota(*FLAGS, "-c", "--fork", "-p", "go on").stderr


@pytest.mark.parametrize("typed", ["y", "n"])
def test_the_terminal_asks_after_a_kill_before_any_prompt(api, root, typed):
    interrupt(api, root, CHANGE, signal.SIGKILL, *FLAGS)
    tty = Tty(*FLAGS, "-c")
    try:
        tty.see("migrations/001.sql")
        tty.answer(QUESTION, typed)
        tty.see("displaced/")
    finally:
        tty.close()

    assert is_as_it_was(root) == (typed == "y")


@pytest.mark.parametrize(
    ("ending", "stays"), [("dismissed", True), ("aborted", True), ("timed out", False), ("closed", False)]
)
async def test_a_question_that_gets_no_answer(api, root, ending, stays):
    api.script(calls("Bash", command=hidden(CHANGE)), says("Done."))
    client = Client(root, 0.2 if ending == "timed out" else None, mode="yolo", deny=(RULE,))
    await client.call("prompt", message="go")
    question = await client.next("extension_ui_request", method="select", topic="denied_change")

    if ending == "dismissed":
        await client.call("extension_ui_response", id=question["id"], cancelled=True)
    elif ending == "aborted":
        await client.call("abort")
    if ending != "closed":
        await client.next("agent_end")
    await client.protocol.close(0)

    assert is_as_it_was(root) != stays and len(displaced()) == 1


def test_starting_and_quitting_with_a_hook_leaves_no_session(robota, root, home):
    write(
        home / ".robota/settings.json",
        {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "true"}]}]}},
    )

    robota(input="")

    assert not list(sessions_dir().glob("*"))
