import json

import pytest

from robota.core.messages import ToolResult, Usage, UserMessage
from tests.fake_api import call, cut_off, raw, reply, says, sse, text, thinking
from tests.support import shared_data

START = {"type": "message_start", "message": {"usage": {"input_tokens": 5}}}
STOP = {"type": "message_stop"}


def begin(block):
    return {"type": "content_block_start", "index": 0, "content_block": block}


def delta(kind, **fields):
    return {"type": "content_block_delta", "index": 0, "delta": {"type": kind, **fields}}


async def go_on(ask, first):
    """Send a reply back, which the fake API must accept."""
    results = [ToolResult("done", call_id=made.id) for made in first.calls]
    return await ask(says("next"), UserMessage("hi"), first, *results, UserMessage("go on"))


async def test_deltas_arrive_in_order_and_add_up_to_the_reply(ask):
    seen, words = [], "Let me look at that file, naïvely 🙂."
    step = reply(thinking("I should read the notes."), text(words), call("Read", filePath="a"), call("Glob"))

    answer = await ask(step, on_delta=lambda *pair: seen.append(pair))

    assert list(dict.fromkeys(kind for kind, _ in seen)) == ["thinking", "text", "call"]
    assert "".join(piece for kind, piece in seen if kind == "text") == answer.text == words
    assert seen[-2:] == [("call", "Read"), ("call", "Glob")]
    assert answer.thinking == "I should read the notes."
    assert [(made.input, made.fault) for made in answer.calls] == [({"filePath": "a"}, None), ({}, None)]
    await go_on(ask, answer)


async def test_usage_is_a_running_total_and_is_counted_once(ask):
    counts = {"input_tokens": 7, "output_tokens": 9, "cache_read_input_tokens": 100}
    answer = await ask(reply(text("a"), usage=counts | {"cache_creation_input_tokens": None}))
    assert answer.usage == Usage(7, 9, 100, 0)


@pytest.mark.parametrize(
    "reason", ["max_tokens", "pause_turn", "refusal", "stop_sequence", "not_invented_yet"]
)
async def test_stop_reason_is_passed_on(ask, reason):
    assert (await ask(reply(text("a"), stop_reason=reason))).stop_reason == reason


@pytest.mark.parametrize(
    "step",
    [
        cut_off("Bash", '{"command": "rm -rf /tmp/scratch'),
        cut_off("Bash", '{"command": "ls"}'),
        cut_off("Bash", ""),
        reply(call("Bash"), stop_reason="max_tokens"),
        reply(call("Bash", command="ls"), stop_reason="model_context_window_exceeded"),
    ],
)
async def test_cut_off_call_has_no_input_and_a_fault(ask, step):
    answer = await ask(step)
    (made,) = answer.calls
    assert made.input == {}
    assert made.fault.endswith("before the arguments were complete.")
    assert made.advice.startswith("Send less at a time")
    await go_on(ask, answer)


async def test_whole_call_before_a_cut_off_one_is_sound(ask):
    last = call("Write") | {"partial_json": '{"content": "a'}
    answer = await ask(reply(call("Read", filePath="a"), last, stop_reason="max_tokens"))
    assert [bool(made.fault) for made in answer.calls] == [False, True]


@pytest.mark.parametrize(
    "arguments", ['{"a": 1', '{"a": 1}{"a": 2}', "[1]", '"a"', '{"a": NaN}', '{"a": "\\ud800"}', "[" * 3000]
)
async def test_invalid_arguments_are_never_repaired(ask, arguments):
    answer = await ask(reply(call("Bash") | {"partial_json": arguments}))
    assert answer.calls[0].input == {}
    assert "JSON" in answer.calls[0].fault
    await go_on(ask, answer)


async def test_missing_malformed_and_repeated_ids_are_replaced(ask):
    step = reply(*(call("Read") | {"id": given} for given in ("call_0", "call_0", None, "", "fn.Read:0", 7)))
    history = [UserMessage("hi")]
    for _ in range(3):
        answer = await ask(step, *history)
        history += [answer, *(ToolResult("ok", call_id=made.id) for made in answer.calls)]
    assert history[1].calls[0].id == "call_0"
    assert len({message.call_id for message in history if isinstance(message, ToolResult)}) == 18


@pytest.mark.parametrize(
    ("events", "name", "arguments"),
    [
        (
            [begin({"type": "tool_use", "name": "Read"}), delta("input_json_delta", partial_json="{}")],
            "Read",
            {},
        ),
        ([begin(call("Read", a=1)), {"type": "content_block_stop", "index": 0}], "Read", {"a": 1}),
        ([begin({"type": "tool_use"}), {"type": "content_block_stop", "index": 0}], "unnamed", {}),
    ],
)
async def test_sparse_calls_of_local_servers_are_understood(ask, events, name, arguments):
    answer = await ask(raw(sse(START, *events, STOP)))
    assert [(made.name, made.input, made.fault) for made in answer.calls] == [(name, arguments, None)]
    assert answer.stop_reason == "tool_use"
    await go_on(ask, answer)


async def test_events_without_names_and_with_crlf_are_read(ask):
    events = (START, begin(text("a")), {"type": "novelty"}, delta("text_delta", text="b"), STOP)
    answer = await ask(raw("".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events).encode()))
    assert answer.text == "ab"


async def test_surrogates_are_paired_up_or_replaced(ask):
    pieces = (delta("text_delta", text=piece) for piece in ("\ud83d", "\ude42", " \ud83d"))
    assert (await ask(raw(sse(START, begin(text("")), *pieces, STOP)))).text == "🙂 \ufffd"


async def test_citations_and_refusal_details_are_kept(ask):
    ending = {"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": {"category": "x"}}}
    cited = delta("citations_delta", citation={"url": "u"})
    answer = await ask(raw(sse(START, begin(text("a")), cited, ending, STOP)))
    assert answer.content == ({"type": "text", "text": "a", "citations": [{"url": "u"}]},)
    assert answer.stop_details == {"category": "x"}


async def test_all_blocks_are_stored_and_only_acceptable_ones_sent_back(ask, api):
    kept = (
        {"type": "redacted_thinking", "data": "abc"},
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []},
        {"type": "novelty"},
        text("Found."),
    )
    dropped = (
        text("\n\n"),
        thinking("unsigned") | {"signature": ""},
        {"type": "compaction", "content": "so far"},
        {"type": "server_tool_use", "id": "s2", "name": "web_search", "input": {}},
    )
    answer = await ask(reply(*dropped, *kept))
    await go_on(ask, answer)
    assert answer.content == dropped + kept
    assert api.requests[-1]["messages"][1]["content"] == list(kept)


# For each recording: its stop reason, the kinds of its blocks, and its calls' inputs (None: it must not run).
RECORDINGS = {
    "blank_text_before_thinking": ("end_turn", "text thinking text", []),
    "compaction": ("end_turn", "compaction text", []),
    "llama_cpp_tool_use": ("tool_use", "tool_use", [{"filePath"}]),
    "max_tokens_in_tool_input": ("max_tokens", "text tool_use", [None]),
    "parallel_tool_calls": ("tool_use", "tool_use tool_use", [set(), set()]),
    "redacted_thinking": ("end_turn", "redacted_thinking redacted_thinking text", []),
    "refusal": ("refusal", "text", []),
    "refusal_after_output": ("refusal", "thinking text", []),
    "server_tool_then_tool_use": (
        "tool_use",
        "text server_tool_use tool_search_tool_result text tool_use",
        [{"from_currency", "to_currency"}],
    ),
    "stop_sequence": ("stop_sequence", "text", []),
    "text": ("end_turn", "text", []),
    "thinking_omitted": ("end_turn", "thinking text", []),
    "thinking_signature": ("end_turn", "thinking text", []),
    "thinking_then_tool_use": ("tool_use", "thinking tool_use", [set()]),
    "tool_use": ("tool_use", "tool_use", [{"location", "units"}]),
    "tool_use_empty_input": ("tool_use", "tool_use", [set()]),
    "tool_use_invalid_json": ("tool_use", "text tool_use", [None]),
    "web_search_citations": ("end_turn", "server_tool_use web_search_tool_result" + " text" * 10, []),
}


def test_every_recording_is_listed():
    assert {path.stem for path in shared_data("streams").glob("*.sse")} == set(RECORDINGS)


@pytest.mark.parametrize("name", RECORDINGS)
async def test_recording_gives_the_right_reply_which_can_be_sent_back(ask, name):
    answer = await ask(raw((shared_data("streams") / f"{name}.sse").read_bytes()))
    kinds = " ".join(block["type"] for block in answer.content)
    inputs = [None if made.fault else set(made.input) for made in answer.calls]
    assert (answer.stop_reason, kinds, inputs) == RECORDINGS[name]
    await go_on(ask, answer)


@pytest.mark.parametrize("name", [name for name, (*_, inputs) in RECORDINGS.items() if None not in inputs])
async def test_sound_recording_is_read_as_the_sdks_own_helper_reads_it(ask, api, name):
    from anthropic import AsyncAnthropic

    step = raw((shared_data("streams") / f"{name}.sse").read_bytes())
    ours = await ask(step)
    api.script(step)
    question = {"model": "any", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
    async with (
        AsyncAnthropic(base_url=api.url, api_key="test") as client,
        client.beta.messages.stream(**question) as stream,
    ):
        theirs = (await stream.get_final_message()).to_dict()

    def given(blocks):
        return [{key: value for key, value in block.items() if value is not None} for block in blocks]

    assert given(ours.content) == given(theirs["content"])
    assert ours.usage == Usage(*(theirs["usage"].get(count) or 0 for count in Usage.__slots__))
