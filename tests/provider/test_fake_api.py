"""Every other test leans on the fake API's refusals, so each of them is shown to happen."""

import json
import urllib.error
import urllib.request

import pytest

from tests.fake_api import FakeApi, call, says, text, thinking
from tests.fake_api_rules import Rejected, Signer, check
from tests.provider.support import READ

CALL = call("Read") | {"id": "a"}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
MARKED = text("a") | {"cache_control": {"type": "ephemeral"}}


def body(*turns, **fields):
    messages = [{"role": ("user", "assistant")[at % 2], "content": turn} for at, turn in enumerate(turns)]
    return {"model": "claude-sonnet-5-6", "max_tokens": 2000, "tools": [READ], "messages": messages} | fields


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (body("q", [CALL], "q"), "without `tool_result`"),
        (body("q", [CALL], [text("q"), RESULT]), "without `tool_result`"),
        (body([RESULT]), "unexpected `tool_use_id`"),
        (body("q", [CALL], [RESULT, RESULT]), "single result"),
        (body("q", [CALL], [RESULT], [CALL], [RESULT]), "must be unique"),
        (body("q", [CALL | {"id": "a.b"}], "q"), "id: malformed"),
        (body("q", [CALL], [RESULT | {"content": "", "is_error": True}]), "cannot be empty"),
        (body(" "), "non-whitespace"),
        (body("q", [], "q"), "non-empty content"),
        (body("q", "a"), "prefill"),
        (body("q", [{"type": "compaction"}], "q"), "unexpected `compaction`"),
        (body([MARKED] * 5), "maximum of 4"),
        (body("q", temperature=0), "Extra inputs"),
        (body("q", thinking={"type": "disabled"}), "not supported"),
        (body("q", model="claude-haiku-4-5", thinking={"type": "adaptive"}), "not supported"),
        (
            body("q", model="claude-haiku-4-5", thinking={"type": "enabled", "budget_tokens": 2000}),
            "less than",
        ),
        (body("q", model="claude-opus-4-6", output_config={"effort": "xhigh"}), "not supported"),
        (body("q", [thinking("a") | {"signature": "forged"}, text("a")], "q"), "Invalid `signature`"),
    ],
)
def test_broken_rule_is_refused(broken, words):
    with pytest.raises(Rejected, match=words):
        check(broken)


@pytest.fixture
def signed():
    """A conversation with signed thinking in messages 1, 3 and 5."""
    turns = [[text("q")]]
    for thought in "abc":
        signature = Signer.after(body(*turns, system="s")).sign(thought)
        turns += [[thinking(thought) | {"signature": signature}, text("a")], [text("q")]]
    return body(*turns, system="s")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda signed: signed.update(system="t"), "different conversation"),
        (lambda signed: signed.update(tools=[]), "different conversation"),
        (lambda signed: signed["messages"][2]["content"].append(text("more")), "different conversation"),
        (lambda signed: signed["messages"][3]["content"].pop(0), "different conversation"),
        (lambda signed: signed["messages"][1]["content"][0].update(thinking="x"), "cannot be modified"),
    ],
)
def test_signature_is_bound_to_what_precedes_it(signed, change, words):
    change(signed)
    with pytest.raises(Rejected, match=words):
        check(signed)


@pytest.mark.parametrize("without", [(), (1,), (5,), (1, 3), (1, 3, 5)])
def test_harmless_changes_leave_signatures_valid(signed, without):
    for index in without:
        del signed["messages"][index]["content"][0]
    signed["messages"][0]["content"][0]["cache_control"] = {"type": "ephemeral"}
    assert check(signed | {"model": "claude-opus-5-6", "tool_choice": {"type": "none"}}) is None


def refusal_of(api, sent):
    with pytest.raises(urllib.error.HTTPError) as caught:
        urllib.request.build_opener().open(f"{api.url}/v1/messages", json.dumps(sent).encode())
    with caught.value as response:
        return json.load(response)["error"]["message"]


def test_a_refused_request_fails_the_test_that_made_it():
    with pytest.raises(AssertionError, match="refused a request"), FakeApi() as api:
        refusal_of(api, body("\ud800"))


def test_overflow_uses_no_step_and_is_no_rejection():
    with FakeApi(window=100) as api:
        assert "script ran out" in refusal_of(api, body("q"))
        api.script(says("a"))
        assert refusal_of(api, body("q" * 500)).endswith("tokens > 100 maximum")
        assert len(api.steps) == 1
