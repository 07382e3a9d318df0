"""What the model was told is known from the fields of the log, never from a note's wording."""

import json

import pytest

from robota.core.messages import UserMessage, wrap_note
from robota.sessions.entries import Compacted, Note, Refused, decode
from robota.sessions.state import State
from tests.fake_api import says

SANDBOX = Note("Confined.", topic="sandbox")


def state_of(*entries):
    return State.of(enumerate(entries, 1))


def stored(**fields):
    return decode(json.dumps({"n": 1, **fields}).encode())[1]


async def test_a_note_that_reads_like_one_about_the_sandbox_is_not_taken_for_it(start, api):
    api.script(says("ok"))
    driver = start()
    driver.engine.tell("Bash runs slowly today.")

    await driver.ask()

    assert "Bash runs slowly today." in api.last_user_text
    assert "no sandbox" not in api.last_user_text


def test_a_note_is_told_until_its_message_is_compacted_away():
    carried = UserMessage("go", notes=(wrap_note(SANDBOX.text),))
    assert state_of(SANDBOX).told("sandbox") == [SANDBOX]
    assert state_of(SANDBOX, carried, Compacted("", "", keep_from=2)).told("sandbox") == [SANDBOX]
    assert state_of(SANDBOX, carried, Compacted("", "", keep_from=3)).told("sandbox") == []


def test_a_note_whose_message_was_lost_is_not_told():
    assert state_of(SANDBOX, UserMessage("a later prompt")).told("sandbox") == []


def test_a_refusal_leaves_out_an_attachment_even_if_it_looks_like_a_note():
    prompt = UserMessage("go", notes=(wrap_note("own"), wrap_note("of a skill")), attached=1)
    assert state_of(prompt, Refused()).conversation.messages[0].notes == (wrap_note("own"),)


@pytest.mark.parametrize(
    ("text", "topic", "subject"),
    [
        (
            "Date: 2026-01-02\nBranch: main\nGit status: clean",
            "surroundings",
            "Date: 2026-01-02\nBranch: main",
        ),
        ("Bash runs in a sandbox.", "sandbox", ""),
        ("MCP tools now:\nUse them.", "servers", ""),
        (
            'Follow these instructions too, please.\n<instructions path="/a/b.md">\nx',
            "instructions",
            "/a/b.md",
        ),
        ("Your reply was empty.", None, ""),
    ],
)
def test_a_note_of_an_older_format_gets_its_topic(text, topic, subject):
    assert stored(type="note", text=text) == Note(text, topic=topic, subject=subject)


def test_a_message_of_an_older_format_gets_its_count_of_attachments():
    notes = [wrap_note("Mode: default."), '<attached path="a">\n</attached>']
    assert stored(type="user", text="go", notes=notes).attached == 1
