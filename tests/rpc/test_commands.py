import re

import pytest

from tests.fake_api import calls, says
from tests.support import REPOSITORY, git, write

WIDER = {"defaultMode": "acceptEdits", "permissions": {"allow": ["Bash(touch *)"]}}


@pytest.fixture
def other(tmp_path):
    path = tmp_path.resolve() / "other"
    path.mkdir()
    git(path, "init", "-q")
    return path


async def test_a_bad_line_gets_an_error_that_says_what_is_wrong(client):
    for line, cause in [
        ("{", "not JSON"),
        (b"\xff{}", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "JSON object"),
        ('{"type": []}', 'needs a "type"'),
        ('{"type": "promt"}', "Did you mean prompt?"),
        ('{"type": "prompt"}', "message: Field required"),
        ('{"type": "prompt", "message": 7}', "valid string"),
        ('{"type": "prompt", "message": " "}', "empty"),
        ('{"type": "set_mode", "mode": "plna"}', "Did you mean plan?"),
        ('{"type": "set_thinking_level", "level": "huge"}', "Unknown thinking level"),
        ('{"type": "switch_session", "sessionId": "nope"}', "No session"),
        ('{"type": "set_cwd", "cwd": "a\\u0000"}', "NUL"),
        ('{"type": "set_cwd", "cwd": "missing"}', "not a directory"),
        ('{"type": "fork"}', "nothing to fork"),
        ('{"type": "preview_undo"}', "no file changes"),
    ]:
        await client.send(line)
        assert cause in (await client.next("response", success=False))["error"]


async def test_what_was_listed_can_be_chosen_and_reaches_the_request(client, api):
    api.script(says("Hi."))
    assert "claude-opus-5-6" in [it["id"] for it in (await client.call("get_available_models"))["models"]]
    assert "review" in [it["name"] for it in (await client.call("get_available_modes"))["modes"]]

    await client.call("set_mode", mode="audit")
    await client.call("set_model", modelId="claude-opus-5-6")
    state = await client.call("set_thinking_level", level="low")
    await client.run("hello")

    assert (await client.next("mode_changed"))["mode"] == state["mode"]
    assert (state["mode"]["name"], state["thinkingLevel"]) == ("review", "low")
    assert api.last_request["model"] == "claude-opus-5-6"


async def test_sessions_are_named_forked_listed_and_switched(client, api):
    api.script(says("One."), says("Two."))
    await client.run("first")
    first = (await client.call("set_session_name", name="original"))["sessionId"]
    fork = (await client.call("fork"))["sessionId"]
    await client.run("second")
    await client.call("new_session")
    assert (await client.call("get_messages"))["messages"] == []

    assert {it["id"] for it in (await client.call("list_sessions"))["sessions"]} == {first, fork}
    await client.call("switch_session", sessionId="original")

    assert len((await client.call("get_messages"))["messages"]) == 2
    assert client.all("session_changed")[-1]["sessionId"] == first


async def test_a_page_of_messages_never_parts_a_result_from_its_call(client, api):
    api.script(calls("Glob", pattern="*"), says("Nothing."))
    await client.run("look")

    last = await client.call("get_messages", limit=2)
    earlier = await client.call("get_messages", limit=2, before=last["start"])

    assert [it["role"] for it in last["messages"]] == ["assistant", "toolResult", "assistant"]
    assert earlier["messages"] + last["messages"] == (await client.call("get_messages"))["messages"]


async def test_undo_does_only_what_was_previewed(connect, api, project):
    client, file = connect(mode="acceptEdits"), write(project / "a.txt", "old\n")
    api.script(calls("Edit", filePath="a.txt", oldString="old", newString="new"), says("Done."), says("Hi."))
    await client.run("change it")
    [changed] = (await client.call("get_changed_files"))["files"]
    assert (changed["path"], changed["added"]) == ("a.txt", 1)
    assert "+new" in changed["diff"]

    stale = await client.call("preview_undo")
    await client.run("hello")
    assert "out of date" in await client.refusal("undo", previewId=stale["previewId"])
    preview = await client.call("preview_undo")
    assert "+old" in preview["files"][0]["diff"]
    assert file.read_text() == "new\n"

    await client.call("undo", previewId=preview["previewId"])
    assert file.read_text() == "old\n"
    await client.call("undo", previewId=(await client.call("preview_undo", action="redo"))["previewId"])
    assert file.read_text() == "new\n"


async def test_undo_marks_a_commands_files_takes_a_pick_and_steps_past(connect, api, project):
    client = connect(mode="yolo")
    write(project / "old", "text\n")
    api.script(calls("Bash", command="mv old new; cp new a; echo a >> ./$(echo a); git add a"), says("Done."))
    await client.run("shuffle")
    changed = (await client.call("get_changed_files"))["files"]
    assert [(it["status"], it.get("oldPath")) for it in changed] == [("added", None), ("renamed", "old")]

    preview = await client.call("preview_undo")
    assert preview["turn"] == "shuffle"
    assert [(it["path"], it["byCommand"]) for it in preview["files"]] == [
        (".git", False),
        ("a", True),
        ("new", False),
        ("old", False),
    ]
    assert "index" in preview["files"][0]["diff"]
    assert "does not offer" in await client.refusal("undo", previewId=preview["previewId"], paths=["b"])
    assert (await client.call("undo", previewId=preview["previewId"], paths=["new", "old"]))["unfinished"]

    preview = await client.call("preview_undo")
    assert [it["path"] for it in preview["files"]] == [".git", "a"]
    await client.call("undo", previewId=preview["previewId"], stepPast=True)
    assert "no file changes" in await client.refusal("preview_undo")
    assert sorted(path.name for path in project.glob("[!.]*")) == ["a", "old"]


async def test_another_directory_is_listed_opened_and_worked_in(client, api, other):
    write(other / "note.txt", "over here")
    api.script(calls("Read", filePath="note.txt"), says("Read."))
    assert "other" in (await client.call("list_directories", path=".."))["directories"]

    await client.call("set_cwd", cwd="../other")
    await client.run("read it")

    assert (await client.next("cwd_changed"))["cwd"] == str(other)
    assert "over here" in api.last_results[0].text


@pytest.mark.parametrize(
    ("choice", "mode"), [("Trust these settings", "acceptEdits"), ("Go on without them", "default")]
)
async def test_a_directory_goes_through_trust_even_if_the_first_was_trusted_by_flag(
    connect, other, choice, mode
):
    client = connect(trust=True)
    write(other / ".robota/settings.json", WIDER)

    await client.send({"type": "set_cwd", "id": "open", "cwd": str(other)})
    assert "trust first" in await client.refusal("prompt", message="too early")
    question = await client.answer("select", choice)

    assert "Bash(touch *)" in question["message"]
    state = await client.call("get_state")
    assert (state["cwd"], state["mode"]["name"]) == (str(other), mode)
    assert (await client.next("response", id="open"))["success"]


async def test_a_directory_that_fails_to_open_leaves_the_old_one_working(client, api, other, project):
    write(other / ".robota/settings.json", "{ broken")
    api.script(says("Still here."))

    assert "settings.json" in await client.refusal("set_cwd", cwd=str(other))

    assert (await client.call("get_state"))["cwd"] == str(project)
    assert (await client.run("hello"))["status"] == "done"


async def test_the_manual_lists_exactly_the_commands_that_exist(client):
    section = (REPOSITORY / "docs/rpc.md").read_text().split("## Commands")[1].split("\n## ")[0]

    assert set(re.findall(r"(?m)^\| `(\w+)`", section)) == set(client.protocol.handlers)
