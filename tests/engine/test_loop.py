import threading
from pathlib import Path

import pytest

from robota.core.errors import UsageError
from robota.core.events import Delta, Notice, QueueChanged, ToolOutput, ToolStarted
from tests.fake_api import call, calls, cut_off, held, reply, says, stalls, text, thinking
from tests.support import write

WAITS = "echo waiting; until [ -e go ]; do sleep 0.01; done; echo finished"


async def test_edits_in_one_reply_run_in_order_and_none_is_lost(start, api, project):
    file = write(project / "a.txt", "one two\n")
    first = call("Edit", filePath="a.txt", oldString="one", newString="1")
    second = call("Edit", file_path="a.txt", old_string="1 two", new_string="1 2")
    api.script(
        reply(first, second, call("Read", filePath="a.txt"), call("Glob", pattern="*.txt")), says("ok")
    )

    await start(mode="acceptEdits").ask()

    assert file.read_text() == "1 2\n"
    assert "1 2" in api.last_results[2].text
    assert "a.txt" in api.last_results[3].text


@pytest.mark.parametrize(
    ("step", "hint"),
    [
        (calls("Reed", filePath="x"), "Use Read"),
        (calls("Read"), "filePath"),
        (calls("Read", filePath="absent.txt"), "absent.txt"),
        (cut_off("Write", '{"filePath": "x.txt", "content": "half'), "length limit"),
    ],
)
async def test_a_bad_call_gets_an_error_result_and_the_run_goes_on(start, api, project, step, hint):
    api.script(step, says("ok"))

    await start(mode="yolo").ask()

    assert api.last_results[0].is_error
    assert hint in api.last_results[0].text
    assert not (project / "x.txt").exists()


async def test_a_steer_lets_the_running_tool_finish_and_skips_the_rest(start, api, project):
    api.script(reply(call("Bash", command=WAITS), call("Bash", command="touch second")), says("ok"))
    driver = start(mode="yolo")
    run = driver.engine.prompt("go")
    await driver.until(ToolStarted)

    driver.engine.steer("use tabs")
    (project / "go").touch()
    await run

    first, second = api.last_results
    assert "finished" in first.text
    assert second.text.startswith("Skipped")
    assert not (project / "second").exists()
    assert "use tabs" in api.last_user_text


async def test_a_follow_up_waits_until_the_agent_would_stop_and_can_be_taken_back(start, api):
    release = threading.Event()
    api.script(
        held(reply(text("looking"), call("Glob", pattern="*")), release), says("first"), says("second")
    )
    driver = start()
    run = driver.engine.prompt("go")
    await driver.until(Delta)

    driver.engine.follow_up("and then")
    driver.engine.follow_up("never mind")
    assert driver.engine.take_back().text == "never mind"
    release.set()

    assert (await run).answer == "second"
    assert "and then" not in str(api.requests[1])
    assert api.last_user_text == "and then"
    assert driver.of(QueueChanged)[-1].queue == ()


async def test_a_steer_during_the_last_reply_is_still_delivered(start, api):
    release = threading.Event()
    api.script(held(says("all done now"), release), says("second"))
    driver = start()
    run = driver.engine.prompt("go")
    await driver.until(Delta)

    driver.engine.steer("one more thing")
    release.set()

    assert (await run).answer == "second"


async def test_abort_in_a_command_answers_every_call_and_returns_the_queue(start, api, project):
    api.script(
        reply(thinking("hm"), call("Bash", command=f"touch made; {WAITS}"), call("Read", filePath="x"))
    )
    driver = start(mode="yolo")
    run = driver.engine.prompt("go")
    await driver.until(ToolOutput)
    driver.engine.follow_up("later")

    driver.engine.abort()
    driver.engine.abort()
    end = await run

    assert (end.status, [item.text for item in end.undelivered]) == ("aborted", ["later"])
    api.script(says("ok"))
    await driver.ask("again")
    assert [result.is_error for result in api.last_results] == [True, True]
    assert "waiting" in api.last_results[0].text
    assert [item["path"] for item in driver.agent.log.state.history.everything] == [str(project / "made")]


async def test_abort_in_a_stream_keeps_what_the_user_has_read(start, api):
    api.script(stalls("Half"), says("ok"))
    driver = start()
    run = driver.engine.prompt("go")
    await driver.until(Delta)

    driver.engine.abort()

    assert (await run).status == "aborted"
    await driver.ask("again")
    assert api.requests[-1]["messages"][1]["content"][0]["text"].startswith("H")


async def test_abort_before_the_run_begins_sends_nothing_and_loses_nothing(start, api):
    engine = start().engine
    run = engine.prompt("go")
    engine.abort()

    assert [item.text for item in (await run).undelivered] == ["go"]
    assert not api.requests


async def test_a_second_prompt_during_a_run_is_refused(start, api):
    api.script(says("ok"))
    engine = start().engine
    engine.prompt("go")

    with pytest.raises(UsageError, match="under way"):
        engine.prompt("again")


async def test_the_turn_limit_leaves_a_session_that_goes_on(start, api):
    api.script(calls("Glob", pattern="a"), calls("Glob", pattern="b"), says("ok"))
    driver = start(max_turns=2)

    end = await driver.engine.prompt("go")

    assert (end.status, end.turns) == ("max_turns", 2)
    assert (await driver.ask("more")).answer == "ok"


async def test_the_budget_stops_the_session_and_needs_a_known_price(start, api):
    api.script(calls("Glob", pattern="a"))

    end = await start(max_budget_usd=1e-6).engine.prompt("go")

    assert (end.status, len(api.requests)) == ("max_budget", 1)
    with pytest.raises(UsageError, match="price of local"):
        start(max_budget_usd=1, model="local")


async def test_a_call_repeated_with_the_same_result_is_warned_about_and_then_stopped(start, api):
    api.responder = lambda body: calls("Glob", pattern="*.rs")

    end = await start().engine.prompt("go")

    assert (end.status, end.turns) == ("failed", 5)
    assert "same call" in end.error
    assert "Try another way" in api.last_user_text


async def test_a_test_that_fails_alike_between_different_edits_is_no_circle(start, api):
    for number in range(6):
        api.script(calls("Write", filePath=f"{number}.txt", content="x"), calls("Read", filePath="absent"))
    api.script(says("ok"))

    assert (await start(mode="acceptEdits").ask()).turns == 13


async def test_a_reply_cut_by_the_output_limit_is_continued_and_joined(start, api):
    api.script(reply(text("The first ha"), stop_reason="max_tokens"), says("lf, and the second."))

    assert (await start().ask()).answer == "The first half, and the second."


async def test_a_reply_that_is_always_cut_off_ends_the_run(start, api):
    api.responder = lambda body: reply(text("more"), stop_reason="max_tokens")

    end = await start().engine.prompt("go")

    assert (end.status, end.turns) == ("failed", 4)


async def test_an_empty_reply_gets_one_new_message_and_not_the_same_request(start, api):
    api.script(reply(stop_reason="end_turn"), reply(stop_reason="end_turn"))

    end = await start().engine.prompt("go")

    assert (end.status, end.turns) == ("failed", 2)  # a run that did nothing is no success
    assert "was empty" in api.last_user_text


@pytest.mark.parametrize("arguments", [{"command": "seq 50000"}, {"command": "true", "background": True}])
async def test_a_new_log_or_pid_does_not_hide_a_repeated_command(start, api, arguments):
    api.responder = calls("Bash", **arguments)

    end = await start(mode="yolo", max_turns=8).engine.prompt("go")

    assert (end.status, end.turns) == ("failed", 5)


async def test_a_model_is_warned_before_it_is_stopped_for_repeating_a_call(start, api):
    api.script(reply(*[call("Glob", pattern="*")] * 6), says("ok"))

    await start().ask()

    assert "Try another way" in api.last_user_text


async def test_a_turn_that_is_paused_for_ever_ends(start, api):
    api.responder = reply(text("Wait."), stop_reason="pause_turn")

    assert (await start(max_turns=8).engine.prompt("go")).status == "failed"


async def test_closing_frees_the_copy_of_the_project(start, api):
    if not Path("/proc/self/fd").is_dir():
        pytest.skip("open files are listed through /proc")
    api.script(calls("Bash", command="touch a"), says("ok"))
    driver = start(mode="yolo")
    await driver.ask()

    await driver.engine.close()

    held = [str(link.resolve()) for link in Path("/proc/self/fd").iterdir()]
    assert [path for path in held if driver.agent.log.id in path] == []


async def test_an_answer_given_beside_the_last_call_is_not_lost(start, api):
    todos = [{"content": "a", "status": "completed", "id": "1", "priority": "high", "activeForm": "Doing a"}]
    api.script(reply(text("It is 42."), call("TodoWrite", todos=todos)), reply(), reply())
    driver = start()

    assert (await driver.ask()).answer == "It is 42."
    assert [todo.status for todo in driver.agent.log.state.todos] == ["completed"]


@pytest.mark.parametrize(("deny", "said"), [("Edit(secret)", False), ("Read(secret)", True)])
async def test_grep_in_a_large_tree_speaks_of_withheld_files_only_under_a_read_rule(
    start, api, project, deny, said
):
    for number in range(2_001):
        (project / str(number)).touch()
    api.script(calls("Grep", pattern="needle"), says("ok"))

    await start(deny=(deny,)).ask()

    assert ("withheld" in api.last_results[0].text) == said


async def test_a_call_that_cannot_work_is_told_what_would(start, api, project):
    (project / "sub").mkdir()
    driver = start(cwd=project / "sub")
    (project / "sub").rmdir()
    api.script(reply(call("Glob", pattern="*"), call("Grep", pattern="a\nb", path=str(project))), says("ok"))

    await driver.ask()

    assert "working directory was deleted" in api.last_results[0].text
    assert "multiline=true" in api.last_results[1].text


async def test_a_paused_turn_is_sent_back_and_goes_on(start, api):
    api.script(reply(text("Searching. "), stop_reason="pause_turn"), says("Found."))
    end = await start().ask()

    assert end.answer == "Searching. Found."
    assert api.requests[-1]["messages"][1]["content"] == [text("Searching. ")]


@pytest.mark.parametrize("reason", ["refusal", "schema_enforcement_failed"])
async def test_a_discarded_reply_runs_nothing_and_is_not_sent_back(start, api, project, reason):
    api.script(reply(text("forbidden"), call("Bash", command="touch x"), stop_reason=reason), says("ok"))
    driver = start(mode="yolo")

    assert (await driver.engine.prompt("go")).status == "failed"

    await driver.ask("something else")
    assert not (project / "x").exists()
    assert "forbidden" not in str(api.requests[-1])


async def test_a_broken_display_does_not_end_the_run(start, api):
    api.script(calls("Glob", pattern="*"), says("ok"))
    driver = start()
    driver.engine.subscribe(lambda event: 1 / 0)

    assert (await driver.ask()).answer == "ok"


async def test_a_changed_instruction_file_is_appended_once_and_the_prefix_stays(start, api, project):
    write(project / "AGENTS.md", "Use spaces.")
    api.script(reply(thinking("hm"), text("a")), says("b"), says("c"))
    driver = start()
    await driver.ask()

    write(project / "AGENTS.md", "Use tabs.")
    await driver.ask("two")
    assert "Use tabs." in api.last_user_text
    await driver.ask("three")

    assert api.last_user_text == "three"
    assert api.requests[0]["system"] == api.requests[2]["system"]
    assert len(driver.of(Notice)) == 1


async def test_reload_starts_a_new_prefix_and_takes_on_new_rules(start, api, project):
    api.script(reply(thinking("hm"), text("a")), calls("Bash", command="touch x"), says("b"))
    driver = start(mode="yolo")
    await driver.ask()
    write(project / "AGENTS.md", "Use tabs.")
    write(project / ".robota/settings.json", {"permissions": {"deny": ["Bash(touch *)"]}})

    await driver.engine.reload()

    assert len((await driver.ask()).denials) == 1
    assert "Use tabs." in str(api.requests[-1]["system"])


async def test_mentions_attach_files_through_the_gate(start, api, project):
    write(project / "my notes.txt", "visible words")
    write(project / "b.txt", "more words")
    write(project / ".env", "TOKEN=hidden")
    api.script(says("ok"))

    driver = start(deny=("Read(.env)",))

    await driver.ask('see @"my notes.txt", @b.txt. and @.env, not @property, @gone.txt or me@b.txt')

    assert api.last_user_text.count("<attached") == 3
    assert "visible words" in api.last_user_text
    assert "more words" in api.last_user_text
    assert "hidden" not in str(api.requests)
    assert ["gone.txt" in notice.text for notice in driver.of(Notice)] == [True]


async def test_a_skill_is_run_by_name_read_unasked_and_grants_nothing(start, api, home):
    folder = home / ".robota/skills/ship"
    write(
        folder / "SKILL.md",
        "---\nname: ship\ndescription: Release\nallowed-tools: Bash\n---\nTag $ARGUMENTS.",
    )
    write(folder / "steps.txt", "step one")
    api.script(
        reply(call("Read", filePath=str(folder / "steps.txt")), call("Bash", command="touch x")), says("ok")
    )

    await start().ask("/ship v2")

    assert "Tag v2." in str(api.requests[0]["messages"])
    assert "Tag " not in str(api.requests[0]["system"])
    assert [result.is_error for result in api.last_results] == [False, True]
