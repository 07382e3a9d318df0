import pytest

from robota.core.errors import UsageError
from tests.fake_api import call, calls, reply, says, text, thinking
from tests.support import write


@pytest.fixture
async def two_turns(start, api, project):
    """The first turn edits a.txt. The second edits it again, and a command makes b.txt and removes c.txt."""
    write(project / "a.txt", "zero\n")
    write(project / "c.txt", "precious\n")
    api.script(
        calls("Edit", filePath="a.txt", oldString="zero", newString="one"),
        reply(thinking("hm"), text("did one")),
    )
    second = call("Edit", filePath="a.txt", oldString="one", newString="two")
    todo = call("TodoWrite", todos=[{"content": "tidy", "status": "pending", "activeForm": "Tidying"}])
    api.script(reply(second, call("Bash", command="echo b > b.txt; rm c.txt"), todo), says("did two"))
    driver = start(mode="yolo")
    await driver.ask("first prompt")
    await driver.ask("second prompt")
    api.responder = lambda body: says("ok")
    return driver


def files(project):
    return {path.name: path.read_text().strip() for path in project.glob("*.txt")}


async def test_undo_goes_back_a_turn_at_a_time_after_a_resume_and_redo_returns(
    two_turns, start, api, project
):
    await two_turns.engine.close()
    driver = start(newest=True)
    engine, reversals = driver.engine, driver.reversals

    preview = await reversals.plan_undo()
    assert {step.path.name: step.by_command for step in preview.files.steps} == {
        "a.txt": False,
        "b.txt": True,
        "c.txt": True,
    }
    assert files(project) == {"a.txt": "two", "b.txt": "b"}
    await engine.reverse(preview)
    assert files(project) == {"a.txt": "one", "c.txt": "precious"}
    await engine.reverse(await reversals.plan_undo())
    assert files(project) == {"a.txt": "zero", "c.txt": "precious"}
    assert await reversals.changed_files() == []
    with pytest.raises(UsageError, match="no file changes"):
        await reversals.plan_undo()

    await engine.reverse(await reversals.plan_redo())
    await engine.reverse(await reversals.plan_redo())
    assert files(project) == {"a.txt": "two", "b.txt": "b"}
    await engine.reverse(await reversals.plan_undo())
    assert files(project) == {"a.txt": "one", "c.txt": "precious"}
    await driver.ask()
    assert "The user undid" in api.last_user_text


async def test_undo_leaves_alone_what_changed_before_or_after_the_preview(two_turns, project):
    write(project / "a.txt", "mine")
    preview = await two_turns.reversals.plan_undo()
    write(project / "b.txt", "mine too")

    late = (await two_turns.engine.reverse(preview)).left_alone

    assert files(project) == {"a.txt": "mine", "b.txt": "mine too", "c.txt": "precious"}
    assert [item.path.name for item in preview.files.skipped] == ["a.txt"]
    assert len(late) == 1
    assert "b.txt" in late[0]


@pytest.mark.parametrize("scope", ["files", "conversation", "both"])
async def test_rewind_takes_back_files_or_conversation_or_both(two_turns, api, project, scope):
    number, message = two_turns.reversals.prompts()[1]
    assert message.text == "second prompt"

    await two_turns.engine.reverse(await two_turns.reversals.plan_rewind(number, scope))
    await two_turns.ask("third prompt")

    assert (files(project)["a.txt"] == "one") == (scope != "conversation")
    assert ("second prompt" in str(api.requests[-1])) == (scope == "files")
    assert bool(two_turns.agent.log.state.todos) == (scope == "files")
    assert ("Mode: yolo" in api.last_user_text) == (scope != "files")
    assert "second prompt" in (two_turns.agent.log.directory / "entries.jsonl").read_text()


async def test_a_rewind_past_a_compaction_can_be_taken_back(two_turns, api, project):
    engine, agent, reversals = two_turns.engine, two_turns.agent, two_turns.reversals
    await engine.compact()
    await engine.reverse(await reversals.plan_rewind(reversals.prompts()[0][0], "both"))
    assert (agent.log.state.conversation.messages, files(project)["a.txt"]) == ([], "zero")

    await engine.reverse(await reversals.plan_redo())

    assert [message.text for _, message in reversals.prompts()] == ["first prompt", "second prompt"]
    assert files(project)["a.txt"] == "two"
    await two_turns.ask()


async def test_diff_shows_the_net_change_of_the_session(two_turns):
    changed = await two_turns.reversals.changed_files()

    assert {file.path.name: (file.status, file.added, file.removed) for file in changed} == {
        "a.txt": ("modified", 1, 1),
        "b.txt": ("added", 1, 0),
        "c.txt": ("deleted", 0, 1),
    }
