import json
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from robota.sessions.catalog import list_sessions
from tests.fake_api import call, calls, reply, says, stalls, text, thinking
from tests.support import ROBOTA, git, wait_until, write

POINTS = 56
OLD, NEW, WRITTEN = "old\n" + "x" * 200_000, "new\n" + "x" * 200_000, "y\n" * 5000
STEPS = [
    reply(thinking("a"), call("Read", filePath="small.txt"), call("Grep", pattern="needle")),
    reply(
        thinking("b"),
        call("Bash", command="echo one >> ran"),
        call("Write", filePath="made.txt", content=WRITTEN),
    ),
    reply(
        call("Edit", filePath="big.txt", oldString="old", newString="new"),
        call("Bash", command="echo two >> ran"),
    ),
    reply(thinking("c"), text("finished")),
]


def blocks(body, kind):
    return [block for message in body["messages"] for block in message["content"] if block["type"] == kind]


def next_step(body):
    """The model never repeats a step, so whatever happens twice is robota's doing."""
    made = len(blocks(body, "tool_use"))
    return STEPS[min(made // 2, 3)]


def results(body):
    return {block["tool_use_id"]: block["content"] for block in blocks(body, "tool_result")}


@pytest.fixture
def killer(api):
    script = Path(__file__).with_name("killer.py")
    with subprocess.Popen(
        [sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def run(folder, *arguments, kill_at=0):
            job = {"cwd": str(folder / "work"), "home": str(folder), "kill_at": kill_at}
            print(
                json.dumps(job | {"arguments": [*arguments, "--mode", "yolo"]}),
                file=process.stdin,
                flush=True,
            )
            return [int(word) for word in process.stdout.readline().split()]

        yield run


def prepare(folder):
    write(folder / "work/small.txt", "needle\n")
    write(folder / "work/big.txt", OLD)
    git(folder / "work", "init", "-q")
    return folder / "work"


def assert_whole(work):
    assert (work / "big.txt").read_text() in (OLD, NEW)
    assert not (work / "made.txt").exists() or (work / "made.txt").read_text() == WRITTEN


@pytest.mark.parametrize("half", [0, 1])
def test_a_kill_at_any_point_loses_no_step_repeats_no_command_and_tears_no_file(
    api, killer, tmp_path, monkeypatch, half
):
    api.responder = next_step
    prepare(tmp_path / "whole")
    total, code = killer(tmp_path / "whole", "-p", "go", kill_at=10**9)
    assert code == 0
    # The count varies a little with how the network splits a reply, so the last few are left out.
    points = random.Random(half).sample(range(1 + half, int(total * 0.9), 2), POINTS // 2)

    for point in points:
        folder = tmp_path / f"at-{point}"
        work = prepare(folder)
        monkeypatch.setenv("HOME", str(folder))
        api.requests.clear()

        assert killer(folder, "-p", "go", kill_at=point) == [-signal.SIGKILL]
        assert_whole(work)
        sent = list(api.requests)
        happened = [name for name in ("ran", "made.txt") if (work / name).exists()]
        stored = list_sessions(work.resolve())
        assert stored or not sent
        assert killer(folder, "-p", "go on", *(["-c"] if stored else []))[-1] == 0

        assert_whole(work)
        resumed = next(body for body in api.requests if "go on" in str(body["messages"]))
        assert all(results(body).items() <= results(resumed).items() for body in sent)
        assert all(name in str(blocks(resumed, "tool_use")) for name in happened)
        ran = (work / "ran").read_text().split() if (work / "ran").exists() else []
        assert len(ran) == len(set(ran))
        assert not api.rejections


def test_a_command_cut_by_a_kill_is_reported_as_unknown_and_the_next_as_not_run(robota, api, project):
    api.script(
        reply(call("Bash", command="echo x >> ran; sleep 60"), call("Bash", command="touch next")), says("ok")
    )
    with subprocess.Popen([ROBOTA, "-p", "go", "--mode", "yolo"], stdin=subprocess.DEVNULL) as process:
        wait_until((project / "ran").exists)
        process.kill()

    robota("-c", "-p", "go on", "--mode", "yolo")

    assert [result.text.split(":")[0] for result in api.last_results] == ["Outcome unknown", "Not run"]
    assert (project / "ran").read_text() == "x\n"


def test_a_plan_goes_from_proposal_through_approval_and_a_kill_to_a_resume(robota, api, project):
    api.script(calls("SubmitPlan", plan="Add the file.", steps=["Write it", "Check it"]), says("Submitted."))
    assert (
        robota("-p", "--plan", "add a file").stdout == "Add the file.\n\nPlan:\n\n1. Write it\n2. Check it\n"
    )

    api.script(
        calls("Write", filePath="a.txt", content="a"), reply(text("[DONE:1]"), call("Read", filePath="a.txt"))
    )
    api.script(stalls())
    with subprocess.Popen([ROBOTA, "-c", "--mode", "build", "-p", "go"], stdin=subprocess.DEVNULL) as process:
        wait_until(lambda: len(api.requests) == 5)
        process.kill()
    assert (project / "a.txt").exists()

    api.script(says("ok"))
    robota("-c", "--mode", "default", "-p", "where are we?")
    assert "1. [x] Write it\n2. [ ] Check it" in api.last_user_text
