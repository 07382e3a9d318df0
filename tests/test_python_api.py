import re
import subprocess
import sys
from contextlib import aclosing

import pytest

import robota
from tests.fake_api import call, calls, reply, says, stalls
from tests.support import REPOSITORY

PAGE = (REPOSITORY / "docs/python.md").read_text()


def run_example(index):
    code = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[index]
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_the_documented_run_works(api, project):
    api.script(
        reply(call("Bash", command="touch x"), call("Write", filePath="hello.txt", content="Hi")),
        says("Added."),
    )

    assert run_example(0) == "Bash failed\nWrite ok\ndone Added.\n"
    assert (project / "hello.txt").read_text() == "Hi"
    assert "Use the file tools." in api.last_results[0].text


def test_the_documented_check_works(project):
    assert "deny | rm -fr build | " in run_example(1)


def test_every_public_name_exists_and_is_documented():
    for name in robota.__all__:
        assert getattr(robota, name).__name__ == name
        assert f"`{name}" in PAGE


def test_check_judges_the_arguments_as_a_run_would(project):
    assert robota.check("Read", {"file_path": ".env"}, deny="Read(.env)").verdict is robota.Verdict.DENY
    with pytest.raises(robota.RobotaError, match="not a directory"):
        robota.check("Read", "x", cwd="absent")


async def test_only_true_approves_and_the_session_resumes_at_once(api, project):
    async def approve(request):
        return "no"

    api.script(calls("Bash", command="touch x"), says("one"), says("two"))
    *_, first = [event async for event in robota.run("go", approve=approve)]
    *_, second = [event async for event in robota.run("again", resume=first.session_id)]

    assert (len(first.denials), second.answer) == (1, "two")
    assert not (project / "x").exists()


async def test_closing_the_generator_stops_the_run_and_frees_the_session(api, project):
    api.script(stalls("Thinking about it"), says("ok"))
    async with aclosing(robota.run("first")) as events:
        async for event in events:
            if isinstance(event, robota.Delta):
                break

    *_, end = [event async for event in robota.run("again", resume="first")]

    assert end.answer == "ok"
