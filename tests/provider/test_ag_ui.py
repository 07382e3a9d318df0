"""A remote agent: Pydantic AI's real server, and the streams that other servers may send."""

import asyncio
import json
import socket

import pytest
import uvicorn
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.routing import Route

from robota.core.events import Notice, Question, ToolEnded
from tests.fake_api import call, reply, says
from tests.provider.fake_servers import data_events
from tests.support import write

FINISHED = {"type": "RUN_FINISHED"}


def model_call(name, **arguments):
    return DeltaToolCall(name, json.dumps(arguments))


@pytest.fixture
async def pydantic_ai_server():
    """Its address, the script of its model, and what that model was sent."""
    script, seen = [], []

    async def model(messages, info):
        seen.append(messages)
        for piece in script.pop(0):
            yield piece

    agent = Agent(FunctionModel(stream_function=model), output_type=[str, DeferredToolRequests])

    @agent.tool_plain(requires_approval=True)
    def deploy(place: str) -> str:
        return f"it is live in {place}"

    @agent.tool_plain
    def look_up(word: str) -> str:
        return f"{word} is a fruit"

    async def run(request):
        return await AGUIAdapter.dispatch_request(request, agent=agent)

    app = Starlette(routes=[Route("/agent", run, methods=["POST"])])
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/agent", script, seen
        server.should_exit = True
        await serving


async def test_a_task_runs_through_pydantic_ais_server(start, project, pydantic_ai_server):
    url, script, seen = pydantic_ai_server
    write(project / "AGENTS.md", "Answer in Latin.\n")
    write(project / "notes.txt", "tangerine\n")
    script += [
        [
            {0: DeltaThinkingPart(content="hm", signature="sealed")},
            "Reading.",
            {2: model_call("Read", filePath="notes.txt")},
        ],
        [{0: model_call("look_up", word="tangerine"), 1: model_call("Bash", command="rm notes.txt")}],
        [{0: model_call("Write", filePath="out.txt", content="fruit")}],
        ["Factum ", "est."],
    ]
    driver = start(provider="ag-ui", base_url=url, mode="acceptEdits", deny=("Bash(rm *)",))

    assert (await driver.ask()).answer == "Factum est."

    assert (project / "out.txt").read_text() == "fruit"
    assert (project / "notes.txt").exists()
    assert [event.call.name for event in driver.of(ToolEnded)] == ["Read", "Bash", "Write"]
    assert any("look_up" in event.text and "is a fruit" in event.text for event in driver.of(Notice))
    assert "Answer in Latin." in str(seen[0])
    for words in ("tangerine", "sealed", "tangerine is a fruit", "Bash(rm *)"):
        assert words in str(seen[-1])


def answering(driver, answer):
    driver.engine.attend()
    driver.engine.subscribe(lambda it: isinstance(it, Question) and driver.engine.answer(it.id, answer))
    return driver


@pytest.mark.parametrize("answer", ["Yes", "No"])
async def test_the_user_answers_pydantic_ais_request_for_approval(start, project, pydantic_ai_server, answer):
    url, script, seen = pydantic_ai_server
    touch = model_call("Bash", command="echo ran >> runs")
    script += [[{0: model_call("deploy", place="Oslo"), 1: touch}], [{0: touch}], ["Done."]]
    driver = answering(start(provider="ag-ui", base_url=url, mode="yolo"), answer)

    assert (await driver.ask()).answer == "Done."

    assert ["Oslo" in question.title for question in driver.of(Question)] == [True]
    assert str(seen[-1]).count("it is live in Oslo") == (answer == "Yes")
    assert "deploy" in str(seen[-1])
    assert (project / "runs").read_text() == "ran\n"


@pytest.fixture
def remote(start, server):
    return start(provider="ag-ui", base_url=server.base_url("ag-ui"), mode="yolo")


def whole_call(id, name, **arguments):
    return {"type": "TOOL_CALL_CHUNK", "toolCallId": id, "toolCallName": name, "delta": json.dumps(arguments)}


def interrupt(**more):
    asked = {"id": "i", "reason": "other", "message": "Deploy?", **more}
    return FINISHED | {
        "outcome": {"type": "interrupt", "interrupts": [asked]},
        "usage": [{"outputTokens": 7}],
    }


def result(id):
    return {"type": "TOOL_CALL_RESULT", "messageId": "r", "toolCallId": id, "content": "done there"}


async def test_a_call_that_the_server_answered_is_not_run_here_even_under_one_of_our_names(
    remote, server, project
):
    said = {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "ok"}
    server.script(data_events(whole_call("a", "Bash", command="touch made"), result("a"), said, FINISHED))

    assert (await remote.ask()).answer == "ok"

    assert not (project / "made").exists()
    assert "done there" in remote.of(Notice)[-1].text


async def test_a_stream_that_drops_in_a_tool_of_the_servers_is_not_retried(remote, server):
    server.script(data_events(whole_call("a", "deploy")))

    end = await remote.engine.prompt("go")

    assert "its own deploy" in end.error
    assert len(server.requests) == 1


async def test_a_call_that_the_server_sends_again_does_not_run_again(remote, server, project):
    again = reply(call("Bash", command="echo ran >> runs") | {"id": "call.1"})
    server.script(again, data_events({"type": "RUN_STARTED"}), again, says("ok"))
    await remote.engine.prompt("go")

    assert (project / "runs").read_text() == "ran\n"
    assert "was answered before" in str(server.last_request)
    assert "echo ran" in str(server.last_request["messages"][-2])
    assert len({body["threadId"] for body in server.requests}) == 1


async def test_a_server_that_uses_one_id_for_all_calls_can_run_a_command_again(remote, server, project):
    test, edit = (whole_call("call_0", "Bash", command=f"echo {it} >> runs") for it in ("test", "edit"))
    server.script(*(data_events(it, FINISHED) for it in (test, edit, test)), says("ok"))

    await remote.ask()

    assert (project / "runs").read_text().split() == ["test", "edit", "test"]


async def test_calls_of_one_message_go_back_in_one_message(remote, server):
    parent = {"parentMessageId": "m"}
    first, last = (whole_call(it, "Glob", pattern=it) | parent for it in "ac")
    server.script(data_events(first, whole_call("b", "search") | parent, result("b"), last, FINISHED))
    server.script(says("ok"))

    await remote.ask()

    assert [it["role"] for it in server.last_request["messages"]] == ["user", "assistant", *["tool"] * 3]


@pytest.mark.parametrize(
    ("ending", "words", "requests"),
    [
        ({"type": "RUN_ERROR", "message": "agent crashed"}, "agent crashed", 3),
        ({"type": "RUN_ERROR", "message": "status_code: 401, body: bad key"}, "bad key", 1),
        (FINISHED | {"outcome": {"type": "cancelled"}}, "cancelled", 1),
        (interrupt(), "nobody answered its question: Deploy?", 1),
    ],
)
async def test_a_run_that_ends_badly_runs_no_call(remote, server, project, ending, words, requests):
    server.responder = data_events(whole_call("a", "Bash", command="touch made"), ending)

    assert words in (await remote.engine.prompt("go")).error

    assert len(server.requests) == requests
    assert not (project / "made").exists()


@pytest.mark.parametrize(
    ("kind", "typed", "payload"),
    [("string", "12", "12"), ("boolean", "No", False), ("object", '{"n": 1}', {"n": 1})],
)
async def test_an_answer_has_the_type_that_the_server_asks_for(remote, server, kind, typed, payload):
    server.script(data_events(interrupt(responseSchema={"type": kind})), says("ok"))

    await answering(remote, typed).ask()

    assert server.last_request["resume"] == [{"interruptId": "i", "status": "resolved", "payload": payload}]
    assert remote.agent.log.state.conversation.messages[-1].usage.output_tokens == 107


async def test_an_approval_is_never_sent_twice(remote, server):
    server.script(
        data_events(whole_call("a", "deploy"), interrupt(toolCallId="a")), data_events(), says("ok")
    )

    assert "its own deploy" in (await answering(remote, "Yes").engine.prompt("go")).error
    await remote.ask()

    assert ["resume" in body for body in server.requests] == [False, True, False]
