"""Retries, rejections and compaction."""

import json
import re

import pytest
from PIL import Image

from robota.core.events import CompactionEnded, Notice, RetryEnded, RetryStarted
from tests.fake_api import breaks, call, calls, drops, fails, reply, says, stalls, text, thinking
from tests.support import write


def is_summary_request(body):
    return not body.get("tools")


def reads_pages(project, pages):
    """A model that reads one file after another, and summarises when asked."""
    for page in range(pages):
        write(project / f"{page}.txt", f"page {page}\n" + "filler text here\n" * 300)
    steps = iter([*(calls("Read", filePath=f"{page}.txt") for page in range(pages)), says("finished")])
    return lambda body: says("SUMMARY") if is_summary_request(body) else next(steps)


@pytest.mark.parametrize(
    "failure", [fails(429), fails(500), fails(529), drops("doubled"), breaks("doubled"), stalls("doubled")]
)
async def test_a_passing_failure_is_retried_in_view_and_doubles_no_text(start, api, failure):
    api.script(failure, says("answer"))
    driver = start({"provider": {"stallSeconds": 0.4}})

    assert (await driver.ask()).answer == "answer"
    assert [event.attempt for event in driver.of(RetryStarted)] == [1]
    assert driver.of(RetryEnded) == [RetryEnded(True)]
    assert "doubled" not in str(api.requests[-1])


@pytest.mark.parametrize("failure", [fails(401), fails(400, "Your credit balance is too low"), fails(402)])
async def test_a_bad_key_or_an_empty_balance_is_not_retried(start, api, failure):
    api.script(failure)

    assert (await start().engine.prompt("go")).status == "failed"
    assert len(api.requests) == 1


async def test_retries_are_bounded(start, api):
    api.responder = lambda body: fails(529)

    end = await start({"provider": {"maxRetries": 2}}).engine.prompt("go")

    assert "3 attempts" in end.error
    assert len(api.requests) == 3


async def test_a_costly_failure_gets_its_few_retries_whatever_came_before(start, api):
    api.script(fails(529), fails(529), stalls("a"), stalls("b"))

    end = await start({"provider": {"stallSeconds": 0.1}}).engine.prompt("go")

    assert "keep-alives" in end.error and "4 attempts" in end.error


async def test_a_huge_retry_delay_ends_the_run_and_says_when(start, api):
    api.script(fails(429, headers={"retry-after": "999999"}))

    end = await start().engine.prompt("go")

    assert re.search(r"wait until \d{4}-\d\d-\d\d \d\d:\d\d", end.error)
    assert len(api.requests) == 1


async def test_rejected_thinking_is_dropped_once_and_stays_dropped_after_a_resume(start, api):
    rejection = fails(400, "messages.1.content.0: thinking block is bound to a different conversation")
    api.script(reply(thinking("private"), text("a")), rejection, says("b"), rejection, rejection)
    driver = start()
    await driver.ask()
    await driver.ask()
    assert "thinking" in driver.of(Notice)[0].text
    await driver.engine.close()

    assert (await start(newest=True).engine.prompt("go")).status == "failed"
    assert ["private" in str(body) for body in api.requests] == [False, True, False, False, False]


async def test_a_rejected_image_is_replaced_by_a_note(start, api, project):
    Image.new("RGB", (4, 4)).save(project / "shot.png")
    rejection = fails(400, "messages.2.content.0.image.source.base64.data: Could not process image")
    api.script(calls("Read", filePath="shot.png"), rejection, says("ok"))

    await start().ask()

    assert ["base64" in str(body["messages"]) for body in api.requests] == [False, True, False]
    assert "rejected" in api.last_results[0].text


async def test_compaction_comes_before_the_window_fills_and_keeps_what_matters(start, api, project):
    api.window = 12_000
    api.script(calls("TodoWrite", todos=[{"content": "read everything", "status": "in_progress"}]))
    api.responder = reads_pages(project, 12)
    driver = start({"models": {"claude-sonnet-5-6": {"contextWindow": 12_000}}}, mode="debug")

    await driver.ask("Read all pages, and never touch page 7")

    last = json.dumps(api.requests[-1])
    for kept in (
        "SUMMARY",
        "Read all pages, and never touch page 7",
        "Mode: debug",
        "[>] read everything",
        "page 11",
    ):
        assert kept in last
    assert "page 0" not in last
    assert len(api.requests) == 14 + len(driver.of(CompactionEnded))  # none was refused as too long
    assert "page 0" in (driver.agent.log.directory / "entries.jsonl").read_text()


async def test_an_overflow_teaches_the_real_window_and_the_run_goes_on(start, api, project):
    api.window = 10_000
    api.responder = reads_pages(project, 12)
    driver = start()

    assert (await driver.ask()).answer == "finished"
    assert driver.engine.view.context_window == 10_000


@pytest.mark.parametrize("window", [8_192, 32_768])
async def test_in_a_small_window_the_model_sees_every_result_and_how_to_go_on(start, api, project, window):
    write(project / "big.txt", "a line of filler text\n" * 3_000)
    write(project / "wide.txt", "é" * 60_000)
    reads = [
        call("Read", filePath="big.txt"),
        call("Read", filePath="wide.txt"),
        call("Grep", pattern="line"),
    ]
    steps = [reply(*reads, *reads), calls("Bash", command="cat big.txt")]
    steps += [calls("Read", filePath="big.txt", offset=offset) for offset in range(2, 8)]
    script, seen = iter([*steps, says("finished")]), []

    def respond(body):
        if is_summary_request(body):
            return says("SUMMARY")
        assert len(json.dumps(body, ensure_ascii=False)) // 4 + body["max_tokens"] <= window
        seen.extend(result.text for result in api.last_results)
        return next(script)

    api.window, api.responder = window, respond
    driver = start({"models": {"claude-sonnet-5-6": {"contextWindow": window}}}, mode="yolo")

    await driver.ask("Compare @big.txt with @wide.txt")

    assert driver.of(CompactionEnded)
    assert len(seen) == 13
    assert all("offset=" in result or "left out here" in result for result in seen)


async def test_a_file_whose_text_never_reached_the_model_cannot_be_replaced(start, api, project):
    original = write(project / "big.txt", "a line of filler text\n" * 1_500).read_text()
    api.window = 8_000
    replace = calls("Write", filePath="big.txt", content="gone")
    api.script(calls("Read", filePath="big.txt"), says("SUMMARY"), replace, says("ok"))
    driver = start(mode="yolo")

    await driver.ask()

    assert (project / "big.txt").read_text() == original
    assert "did not fit" in str(api.requests[-2])
    assert "8,000 tokens" in driver.of(Notice)[0].text


async def test_a_history_that_is_already_too_long_to_send_is_compacted(start, api, project):
    api.responder = reads_pages(project, 30)
    first = start()
    await first.ask()
    await first.engine.close()
    api.window = 6_000
    api.responder = lambda body: says("SUMMARY" if is_summary_request(body) else "still here")

    assert (await start(newest=True).ask("next")).answer == "still here"


async def test_compact_takes_a_focus_and_holds_after_a_resume(start, api):
    api.script(reply(thinking("hm"), text("old answer")), says("SUMMARY"), says("ok"))
    first = start()
    await first.ask("old question")

    await first.engine.compact("the parser")
    assert "the parser" in api.last_user_text
    await first.engine.close()
    await start(newest=True).ask("new question")

    assert "SUMMARY" in api.last_user_text
    assert "old answer" not in str(api.requests[-1])


async def test_without_a_summary_the_ends_of_the_history_stand_in(start, api):
    api.script(says("old answer"), says("ok"))
    driver = start()
    await driver.ask()
    api.responder, api.window = None, 50

    await driver.engine.compact()

    assert "old answer" in driver.of(CompactionEnded)[0].summary


async def test_a_prompt_too_long_for_the_window_fails_clearly_and_does_not_wedge_the_session(start, api):
    api.window = 8_000
    api.responder = lambda body: says("SUMMARY" if is_summary_request(body) else "fine")
    driver = start()

    assert "shorten the request" in (await driver.engine.prompt("word " * 20_000)).error
    assert (await driver.ask("short")).answer == "fine"


async def test_cost_is_counted_once_and_survives_a_resume(start, api):
    api.script(calls("Glob", pattern="*"), says("ok"))
    first = start()
    end = await first.ask()
    await first.engine.close()

    usage = end.usage
    prompt = (
        usage.input_tokens * 2 + usage.cache_creation_input_tokens * 2.5 + usage.cache_read_input_tokens * 0.1
    )
    assert end.cost == pytest.approx((prompt + usage.output_tokens * 10) / 1e6)
    assert start(newest=True, model="local").engine.view.cost == pytest.approx(end.cost)
    assert start(model="local").engine.view.cost is None
