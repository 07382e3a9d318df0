"""The installed command, with a hook, a server, a command and a search all at work."""

import subprocess
from contextlib import contextmanager

import psutil
import pytest

from tests.execution.process.broods import BROOD, living
from tests.fake_api import calls, says
from tests.mcp.servers import config, plain
from tests.support import ROBOTA, is_alive, wait_until, write


def brood_in(directory):
    directory.mkdir()
    return f"cd {directory}; {BROOD}"


@contextmanager
def killed_at_the_end(*flags):
    """Nothing that descends from robota at that moment may be left."""
    command = [ROBOTA, "-p", "go", "--mode", "yolo", *flags]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield psutil.Process(process.pid)
            descendants = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
    wait_until(lambda: not any(is_alive(each.pid) for each in descendants))


def test_no_hook_server_or_job_nor_a_child_of_theirs_outlives_a_kill(api, project, hooks, tmp_path):
    places = left, background, job, foreground = [tmp_path / name for name in ("l", "b", "j", "f")]
    hooks.on("SessionStart", brood_in(left))
    hooks.on("UserPromptSubmit", f"{brood_in(background)}; wait", **{"async": True})
    hooks.on("PreToolUse", f"trap '' TERM HUP; {brood_in(foreground)}; wait", "Glob")
    api.script(calls("Bash", command=brood_in(job)), calls("Glob", pattern="*"))

    with killed_at_the_end("--mcp-config", config(s=plain({"alwaysLoad": True}, stubborn="server"))):
        wait_until(lambda: all((place / "ready").exists() for place in places))
        server = (project / "server").read_text().split()
        assert all(map(living, places)) and all(map(is_alive, server))

    assert not any(map(living, places)) and not any(map(is_alive, server))


def test_a_runaway_search_does_not_outlive_a_kill(api, project):
    write(project / "a", "a" * 200 + "cb")
    api.script(calls("Grep", pattern=r"^(?=a)(a|aa|a{1,3})+\1b$", path="a", multiline=True))

    def is_searching(robota):
        try:
            return any("search.worker" in " ".join(it.cmdline()) for it in robota.children(recursive=True))
        except psutil.NoSuchProcess:
            return False

    with killed_at_the_end() as robota:
        wait_until(lambda: is_searching(robota))


def test_what_a_hook_leaves_running_serves_the_session_and_ends_with_it(robota, api, hooks, tmp_path):
    place = tmp_path / "left"
    answering = "(until [ -e asked ]; do sleep 0.02; done; echo noise; touch answered) &"
    hooks.on("SessionStart", f"{brood_in(place)}; {answering} echo It is up.")
    asking = f"cd {place}; touch asked; until [ -e answered ]; do sleep 0.02; done; kill -0 $(cat pids)"
    api.script(calls("Bash", command=asking, timeout=20_000), says("Done."))

    run = robota("-p", "go", "--mode", "yolo")

    assert (run.returncode, api.last_results[0].text) == (0, "(no output)")
    assert "It is up." in str(api.requests[0]["messages"]) and "noise" not in str(api.requests[1]["messages"])
    wait_until(lambda: not living(place))


@pytest.mark.parametrize("ending", ["exit 0", "exit 3"])
def test_what_a_server_started_ends_with_it(api, project, tmp_path, ending):
    place = tmp_path / "server"
    server = {"command": "sh", "args": ["-c", f"{brood_in(place)}; {ending}"]}
    api.script(calls("Bash", command="touch working; sleep 600"))

    with killed_at_the_end("--mcp-config", config(s=server)):
        wait_until((project / "working").exists)
        wait_until(lambda: not living(place))
