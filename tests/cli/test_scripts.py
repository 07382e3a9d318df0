"""The flags and the JSON that scripts written for Claude Code rely on."""

import base64
import io
import json
import os
import subprocess
import uuid

import PIL.Image
import pytest

from tests.fake_api import call, calls, fails, reply, says, text, thinking
from tests.support import ROBOTA, write

STREAM = ("--output-format", "stream-json", "--verbose")
SCHEMA = json.dumps({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]})


def lines(run):
    return list(map(json.loads, run.stdout.splitlines()))


def user(content, **more):
    return json.dumps({"type": "user", "message": {"role": "user", "content": content}, **more}) + "\n"


def tools(request):
    return [tool["name"] for tool in request.get("tools", ())]


def test_spaces_separate_rules_outside_parentheses(robota, api, project):
    touches = (call("Bash", command=f"touch {names}") for names in ("a b", "c", "d", "e"))
    api.script(reply(*touches, call("Write", filePath="w", content="")), says("Done."))

    rules = (
        "--allowed-tools",
        "Bash(touch *) Write",
        "--disallowed-tools",
        "Bash(touch c)  Bash (touch d), Glob",
    )
    robota("-p", "go", *rules)

    assert sorted(os.listdir(project)) == [".git", "a", "b", "e", "w"]


def test_a_prompt_that_is_a_rule_gets_the_right_spelling(robota, api):
    api.script(says("Done."))

    allowing = robota("-p", "--allowedTools", "Read", "Bash(git diff *)")
    denying = robota("-p", "--disallowedTools", "Write", "mcp__git", input="go")

    assert (allowing.returncode, denying.returncode, len(api.requests)) == (0, 2, 1)
    assert "--allowedTools 'Read,Bash(git diff *)'" in allowing.stderr
    assert "--disallowedTools Write,mcp__git" in denying.stderr


def test_skipping_permissions_keeps_denials_and_settings_can_be_given(robota, api, project, tmp_path):
    write(project / ".robota/settings.local.json", {"provider": {"model": "haiku"}})
    given = {"model": "opus", "permissions": {"deny": ["Bash(touch b)"]}}
    for argument in (json.dumps(given), write(tmp_path / "ci.json", given)):
        api.script(reply(call("Bash", command="touch a"), call("Bash", command="touch b")), says("Done."))

        robota("-p", "go", "--dangerously-skip-permissions", "--settings", argument)

        assert [result.is_error for result in api.last_results] == [False, True]
        assert api.last_request["model"] == "claude-opus-5-6"


def test_the_model_cannot_change_a_given_settings_file_unasked(robota, api, project):
    write(project / "ci.json", "{}")
    api.script(calls("Edit", filePath="ci.json", oldString="{}", newString="{ }"), says("Done."))

    robota("-p", "go", "--mode", "acceptEdits", "--settings", "ci.json")

    assert "protected path" in api.last_results[0].text


def test_tools_hold_for_one_run_and_a_system_prompt_for_the_session(robota, api, project):
    write(project / "AGENTS.md", "Use tabs.")
    write(project / "role.txt", "You are a linter.".encode("utf-16"))
    write(project / "more.txt", "Be terse.")
    api.script(calls("Bash", command="touch a"), says("One."), says("Two."), says("Three."))
    files = ("--system-prompt-file", "role.txt", "--append-system-prompt-file", "more.txt")

    run = robota("-p", "go", "--mode", "yolo", "--tools", "read,Grep WebSearch", *files)
    robota("-c", "-p", "more")
    robota("-c", "-p", "more", "--tools", "", "--system-prompt", "You are a poet.")

    first, _, second, third = api.requests
    assert (tools(first), tools(third)) == (["Read", "Grep"], [])
    assert "Bash" in tools(second) and not (project / "a").exists()
    assert "WebSearch" in run.stderr
    assert first["system"] == second["system"]
    for words in ("You are a linter.", "Use tabs.", "Be terse."):
        assert words in str(first["system"])
    assert "You are robota" not in str(first["system"]) and "a poet" in str(third["system"])


def test_bare_finds_nothing_by_itself_but_keeps_the_rules(robota, api, project, home):
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}
    write(home / ".robota/settings.json", {"hooks": hooks, "permissions": {"deny": ["Glob"]}})
    write(project / "AGENTS.md", "Found: instructions")
    write(project / ".claude/skills/s/SKILL.md", "---\nname: s\ndescription: 'Found: skill'\n---\nx")
    write(project / ".claude/agents/a.md", "---\nname: a\ndescription: 'Found: agent'\n---\nx")
    api.script(calls("Glob", pattern="*"), says("Done."))

    robota("-p", "go", "--bare")

    assert "Found:" not in str(api.requests) and not (project / "ran").exists()
    assert "deny rule" in api.last_results[0].text


def test_strict_mcp_config_keeps_only_the_servers_of_the_flag(robota, api, project, home):
    def servers(name):
        return {"mcpServers": {name: {"command": "touch", "args": [name]}}}

    write(home / ".robota/settings.json", servers("mine"))
    write(project / ".mcp.json", servers("theirs"))
    api.script(says("Done."))
    strict = ("--mcp-config", json.dumps(servers("given")), "--strict-mcp-config")

    run = robota("-p", "go", "--claude-code", "--trust", *strict, *STREAM)

    assert [server["name"] for server in lines(run)[0]["mcp_servers"]] == ["given"]
    assert sorted(os.listdir(project)) == [".git", ".mcp.json", "given"]


def test_a_session_can_be_named_beforehand_or_not_kept(robota, api, home, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    name, copy = str(uuid.uuid4()), str(uuid.uuid4())
    api.script(says("One."), calls("Write", filePath="a", content="unkept"), *[says("Ok.")] * 3)

    assert lines(robota("-p", "first", "--session-id", name, *STREAM))[-1]["session_id"] == name
    assert robota("-p", "again", "--session-id", name).returncode == 2
    robota("-p", "unkept", "-r", name, "--no-session-persistence", "--mode", "yolo")
    assert "first" in str(api.last_request["messages"])
    robota("-p", "unkept", "--no-session-persistence")
    robota("-p", "copy", "-r", name, "--fork-session", "--session-id", copy)

    logs = list(home.rglob("entries.jsonl"))
    assert sorted(log.parent.name for log in logs) == sorted([name, copy])
    assert not any("unkept" in log.read_text() for log in logs)
    assert list(temporary.rglob("entries.jsonl")) == []


def test_a_fallback_takes_over_and_the_result_accounts_for_each_model(robota, api, home):
    write(home / ".robota/settings.json", {"provider": {"retrySeconds": 0.001}})
    api.script(calls("Glob", pattern="*"), *[fails(529)] * 3, fails(404), says("Done."))

    run = robota(
        "-p", "go", "--model", "fable", "--fallback-model", "opus,sonnet", "--effort", "low", *STREAM
    )

    result = lines(run)[-1]
    assert [it["model"] for it in api.requests[3:]] == [
        "claude-fable-5-2",
        "claude-opus-5-6",
        "claude-sonnet-5-6",
    ]
    assert api.last_request["output_config"]["effort"] == "low"
    assert (result["result"], result["stop_reason"]) == ("Done.", "end_turn")
    assert list(result["modelUsage"]) == ["claude-fable-5-2", "claude-sonnet-5-6"]
    assert sum(it["costUSD"] for it in result["modelUsage"].values()) == pytest.approx(
        result["total_cost_usd"]
    )
    assert 0 < result["duration_api_ms"] <= result["duration_ms"]
    assert len({line["uuid"] for line in lines(run)}) == len(lines(run))


def test_streamed_input_is_answered_line_by_line(api, project):
    PIL.Image.new("RGB", (2, 2)).save(png := io.BytesIO(), "PNG")
    image = {"type": "image", "source": {"type": "base64", "data": base64.b64encode(png.getvalue()).decode()}}
    api.script(says("One."), says("Two."))
    command = [ROBOTA, "-p", "--input-format", "stream-json", "--timeout", "60", *STREAM]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def result_of(line):
            print(line, file=process.stdin, flush=True)
            return next(it for it in map(json.loads, process.stdout) if it["type"] == "result")

        assert result_of(user("first"))["result"] == "One."
        assert result_of(user("aside", shouldQuery=False) + user([text("look"), image]))["result"] == "Two."
        assert "Line 6" in result_of("oops")["errors"][0]

    assert process.returncode == 2
    assert "aside" in api.last_user_text and "image/png" in str(api.last_request)


def test_partial_messages_add_up_to_the_reply(robota, api):
    words = "A sentence that comes in several pieces."
    api.script(reply(thinking("Hm."), text(words), call("Glob", pattern="*")), says("Done."))

    printed = lines(robota("-p", "go", "--include-partial-messages", *STREAM))

    first = printed[1 : [line["type"] for line in printed].index("assistant")]
    events = [line["event"] for line in first]
    deltas = [(it["index"], it["delta"]) for it in events if it["type"] == "content_block_delta"]
    assert (events[0]["type"], events[-1]["type"]) == ("message_start", "message_stop")
    assert len(pieces := [delta["text"] for index, delta in deltas if index == 1]) > 1
    assert "".join(pieces) == words
    assert json.loads(deltas[-1][1]["partial_json"]) == {"pattern": "*"}


def test_an_answer_must_fit_the_schema(robota, api):
    api.script(says("Three."), calls("StructuredOutput", count="3"), calls("StructuredOutput", count=3))
    result = lines(robota("-p", "count", "--json-schema", SCHEMA, *STREAM))[-1]
    assert (result["subtype"], result["structured_output"]) == ("success", {"count": 3})
    assert "$.count" in api.last_results[0].text

    api.script(calls("StructuredOutput", value=[1]))
    assert robota("-c", "-p", "list", "--json-schema", '{"type": "array"}').stdout == "[1]\n"

    api.script(*[says("No.")] * 5)
    run = robota("-p", "count", "--json-schema", SCHEMA, *STREAM)
    assert (run.returncode, lines(run)[-1]["subtype"]) == (1, "error_max_structured_output_retries")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--json-schema", '{"type": "thing"}'], "not a valid schema"),
        (["--json-schema", '{"$ref": "other.json"}'], "other.json"),
        (["--session-id", "../x"], "UUID"),
        (["--settings", "missing.json"], "missing.json"),
        (["--system-prompt-file", "missing.txt"], "missing.txt"),
        (["--dangerously-skip-permissions", "--plan"], "different modes"),
        (["--include-partial-messages"], "stream-json"),
        (["--setting-sources=project"], "--bare"),
        (["--permission-prompt-tool", "mcp__ask__me"], "PermissionRequest hook"),
    ],
)
def test_bad_values_fail_before_any_request(robota, api, arguments, cause):
    run = robota("-p", "go", *arguments)

    assert (run.returncode, api.requests) == (2, [])
    assert cause in run.stderr


def test_help_is_grouped_short_and_without_minor_aliases(robota):
    shown = robota("--help").stdout

    assert "\nPermissions:\n" in shown and "--json-schema" in shown
    assert "--allowed-tools" not in shown and "--mode, --permission-mode MODE" in shown
    assert len(shown.splitlines()) < 85


def test_a_second_rule_after_the_prompt_is_shown_the_right_spelling(robota):
    run = robota("-p", "go", "--allowedTools", "Read", "Edit")

    assert run.returncode == 2
    assert "--allowedTools takes one argument, so join its items with commas" in run.stderr
