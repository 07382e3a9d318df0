import json

import pytest

from robota.core.events import Answer, ApprovalRequested, QuestionEnded
from tests.fake_api import call, calls, reply, says
from tests.support import write


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("y", Answer("yes")),
        (" YES ", Answer("yes")),
        ("session", Answer("session")),
        ("always", Answer("always")),
        ("no use Make", Answer("no", "use Make")),
        ("No, too risky", Answer("no", "too risky")),
        *((line, Answer("no")) for line in ("", "a", "s", "yeah", "yes but wait", "always ask me")),
    ],
)
def test_only_a_clear_yes_approves(line, answer):
    assert Answer.parse(line) == answer


@pytest.mark.parametrize("joiner", ["&&", ";", "|", "\n"])
async def test_a_denial_reaches_the_model_with_its_rule(start, api, project, joiner):
    notes = write(project / "notes.txt", "keep me")
    api.script(calls("Bash", command=f"echo hi {joiner} rm notes.txt"), says("Stopped."))

    await start(mode="yolo", deny=("Bash(rm *)",)).ask()

    assert notes.read_text() == "keep me"
    assert api.last_results[0].text.startswith("Permission denied")
    assert "Bash(rm *)" in api.last_results[0].text


async def test_with_nobody_to_ask_a_call_is_denied_at_once(start, api, project):
    api.script(calls("Write", filePath="a.txt", content="x"), says("ok"))

    end = await start().ask()

    assert [denied.name for denied in end.denials] == ["Write"]
    assert not (project / "a.txt").exists()


async def test_a_reason_for_a_no_reaches_the_model(start, api):
    api.script(calls("Bash", command="make"), says("ok"))
    driver = start()
    driver.answers("no use ninja")

    await driver.ask()

    assert api.last_results[0].text == "Permission denied by the user: use ninja"


async def test_a_session_grant_ends_with_the_session_and_an_always_does_not(start, api, project):
    both = reply(call("Bash", command="touch a"), call("Bash", command="mkdir -p b"))
    api.script(both, says("ok"), both, says("ok"), both, says("ok"))
    driver = start()
    driver.answers("session", "always", "n")
    await driver.ask()
    await driver.ask()
    assert len(driver.of(ApprovalRequested)) == 2

    await driver.engine.new_session()
    await driver.ask()

    assert [event.call.label.subject for event in driver.of(ApprovalRequested)][2:] == ["touch a"]
    saved = json.loads((project / ".robota/settings.local.json").read_text())["permissions"]["approved"]
    assert saved == list(driver.of(ApprovalRequested)[1].rules)


async def test_a_file_that_changed_while_the_question_waited_is_not_overwritten(start, api, project):
    file = write(project / "a.txt", "old\n")
    api.script(calls("Edit", filePath="a.txt", oldString="old", newString="new"), says("ok"))
    driver = start()
    driver.answers()
    run = driver.engine.prompt("go")
    request = await driver.until(ApprovalRequested)
    assert "+new" in request.diff

    file.write_text("old\nmine\n")
    driver.engine.answer(request.id, Answer("yes"))
    await run

    assert file.read_text() == "old\nmine\n"
    assert api.last_results[0].is_error


async def test_a_yes_does_not_count_once_the_mode_forbids_the_call(start, api, project):
    api.script(calls("Bash", command="touch a"), says("ok"))
    driver = start()
    driver.answers()
    run = driver.engine.prompt("go")
    request = await driver.until(ApprovalRequested)

    driver.engine.set_mode("plan")
    driver.engine.answer(request.id, Answer("yes"))
    await run

    assert not (project / "a").exists()


async def test_a_failing_edit_does_not_quote_an_outside_file_unasked(start, api, tmp_path):
    outside = write(tmp_path / "outside.txt", "password = hunter2\n")
    api.script(calls("Edit", filePath=str(outside), oldString="password = hunter", newString=""), says("ok"))
    api.script(calls("Edit", filePath=str(outside), oldString="password = hunter3", newString=""), says("ok"))
    driver = start(mode="acceptEdits")

    await driver.ask()
    await driver.ask()

    assert "hunter2" not in str(api.requests)


async def test_timed_out_and_cancelled_are_outcomes_of_their_own(start, api):
    api.script(calls("Bash", command="make"), calls("Bash", command="make all"))
    driver = start()
    driver.answers()
    driver.agent.services.questions.timeout = 0.01
    driver.engine.subscribe(
        lambda e: isinstance(e, QuestionEnded) and setattr(driver.agent.services.questions, "timeout", None)
    )
    run = driver.engine.prompt("go")
    late = await driver.until(ApprovalRequested, 2)

    driver.engine.abort()
    await run

    assert [event.outcome for event in driver.of(QuestionEnded)] == ["timed_out", "cancelled"]
    assert "timed out" in api.last_results[0].text
    assert not driver.engine.answer(late.id, Answer("yes"))


async def test_parallel_reads_are_asked_about_one_at_a_time(start, api, tmp_path):
    files = [write(tmp_path / name, name) for name in ("one", "two")]
    api.script(reply(*(call("Read", filePath=str(file)) for file in files)), says("ok"))
    driver = start()
    driver.answers("n", "y")

    await driver.ask()

    kinds = [type(event) for event in driver.of(ApprovalRequested | QuestionEnded)]
    assert kinds == [ApprovalRequested, QuestionEnded] * 2
    assert [result.is_error for result in api.last_results] == [True, False]
