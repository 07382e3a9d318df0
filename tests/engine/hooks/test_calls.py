"""The hooks around a tool call, through the installed command."""

import json
import os
import sys
from pathlib import Path

import pytest

from robota.execution.process.supervisor import processes_from_proc, processes_from_ps
from tests.fake_api import call, calls, reply, says
from tests.support import wait_until, write


def results(api):
    return [result.text for result in api.last_results]


def test_scripts_get_the_input_that_claude_code_would_give(robota, api, project, hooks):
    write(project / "src/a.txt", "one two\n")
    for event in ("PreToolUse", "PostToolUse", "PostToolUseFailure"):
        hooks.on(event, hooks.listen, "Edit|Bash")
    edits = [{"oldString": "1", "newString": "I"}, {"oldString": "two", "newString": "II"}]
    api.script(
        reply(
            call("Read", filePath="a.txt"),
            call("Edit", filePath="a.txt", oldString="one", newString="1") | {"id": "edit"},
            call("Edit", filePath="a.txt", edits=edits),
            call("Bash", command="echo no; exit 3"),
        ),
        says("Done."),
    )

    run = robota("-p", "go", "--mode", "yolo", "--output-format", "json", cwd=project / "src")

    before, after, several, _, _, failed = hooks.heard
    assert Path(before.pop("transcript_path")).is_file()
    assert before == {
        "session_id": json.loads(run.stdout)["session_id"],
        "cwd": str(project / "src"),
        "hook_event_name": "PreToolUse",
        "permission_mode": "bypassPermissions",
        "tool_name": "Edit",
        "tool_use_id": "edit",
        "tool_input": {"file_path": str(project / "src/a.txt"), "old_string": "one", "new_string": "1"},
    }
    assert after["tool_response"]["filePath"] == str(project / "src/a.txt")
    assert several["tool_input"]["new_string"] == "I\nII"
    assert (failed["hook_event_name"], failed["error"]) == ("PostToolUseFailure", "no\nExit code 3")


def test_a_hook_runs_at_the_root_once_and_without_the_key(robota, api, project, hooks, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    (project / "src").mkdir()
    for matcher in ("Glob", "Gl.*"):
        hooks.on("PreToolUse", 'echo "$CLAUDE_PROJECT_DIR:$ANTHROPIC_API_KEY" >> ran', matcher)
    hooks.on("PreToolUse", "touch", args=["${CLAUDE_PROJECT_DIR}/a $b"], statusMessage="Checking things")
    hooks.on("PreToolUse", "touch wrong", "Glo")
    api.script(calls("Glob", pattern="*"), says("Done."))

    run = robota("-p", "go", cwd=project / "src")

    assert (project / "ran").read_text() == f"{project}:\n"
    assert sorted(os.listdir(project)) == [".git", "a $b", "ran", "src"]
    assert "Checking things" in run.stderr


def test_a_block_beats_an_allow_rule_and_another_hooks_allow(robota, api, project, hooks):
    hooks.before(permissionDecision="allow")
    hooks.on("PreToolUse", "echo 'use the makefile' >&2; exit 2", **{"if": "Bash(touch a*)"})
    hooks.on("PreToolUse", {"decision": "block", "reason": "old style"}, **{"if": "Bash(touch b)"})
    lines = ("cd . && touch a", "touch b", "touch c")
    api.script(reply(*(call("Bash", command=line) for line in lines)), says("Done."))

    run = robota("-p", "go", "--allowedTools", "Bash(touch a),Bash(touch b)", "--output-format", "json")

    assert sorted(os.listdir(project)) == [".git", "c"]
    assert "use the makefile" in results(api)[0]
    assert "old style" in results(api)[1]
    assert len(json.loads(run.stdout)["permission_denials"]) == 2


@pytest.mark.parametrize(
    ("event", "output"),
    [
        ("PreToolUse", {"permissionDecision": "allow"}),
        ("PermissionRequest", {"decision": {"behavior": "allow"}}),
    ],
)
def test_an_allow_skips_the_question_and_no_more(robota, api, project, hooks, event, output):
    hooks.on(event, {"hookSpecificOutput": output})
    hooks.set(permissions={"deny": ["Bash(touch denied)"], "ask": ["Bash(touch asked)"]})
    protected = (".claude/hooks/guard.sh", ".claude/settings.json", ".robota/settings.json", ".mcp.json")
    api.script(
        reply(
            *(call("Bash", command=f"touch {name}") for name in ("denied", "asked", ".mcp.json", "fine")),
            *(call("Write", filePath=path, content="{}") for path in (*protected, "written")),
        ),
        says("Done."),
        reply(call("Bash", command="touch planned"), call("Write", filePath="planned", content="")),
        says("Done."),
    )

    robota("-p", "go")
    robota("-p", "go", "--plan")

    assert sorted(os.listdir(project)) == [".git", "fine", "written"]


def test_changed_arguments_are_judged_again_and_so_is_the_original(robota, api, project, hooks):
    def rewrite(old, new):
        output = {"permissionDecision": "allow", "updatedInput": new}
        hooks.on("PreToolUse", {"hookSpecificOutput": output}, **{"if": f"Bash({old})"})

    rewrite("echo 1", {"command": "touch changed"})
    rewrite("echo 2", {"command": "touch denied"})
    rewrite("touch denied", {"command": "touch wrapped"})
    rewrite("echo 4", {"commando": "ls"})
    lines = ("echo 1", "echo 2", "touch denied", "echo 4")
    api.script(reply(*(call("Bash", command=line) for line in lines)), says("Done."))

    robota("-p", "go", "--disallowedTools", "Bash(touch denied)")

    assert sorted(os.listdir(project)) == [".git", "changed"]
    assert ["deny rule" in text for text in results(api)] == [False, True, True, False]
    assert "gave arguments that do not fit" in results(api)[3]
    assert 'changed your Bash call to {"command": "touch changed"}' in api.last_user_text


def test_a_guard_that_cannot_run_makes_the_call_ask_even_in_a_bypass(robota, api, project, hooks):
    broken = {
        "exited with 127": ("./no-such-script.sh", {}),
        "exited with 1 (oops)": ("echo oops >&2; exit 1", {}),
        "timed out after 0.5 s": ("sleep 600 & echo $! > ~/pid; yes", {"timeout": 0.5}),
        "printed JSON that cannot be used": ("echo '{\"decision\": '", {}),
        '"block" under the wrong key, or after': ("""echo checking; echo '{"decision": "block"}'""", {}),
        '"deny" under the wrong key': ({"permissionDecision": "deny"}, {}),
        "lacks a program": ('[ "$(no-such-jq .tool_input)" = bad ] && exit 2; exit 0', {}),
        "jq: command not found": ("bash -c 'no-such-jq; true'", {}),
        "could not be started": ("./no-such-program", {"args": []}),
    }
    for number, (command, more) in enumerate(broken.values()):
        hooks.on("PreToolUse", command, **more, **{"if": f"Bash(touch {number})"})
    hooks.on("PreToolUse", "true", "Write", timeout="soon")
    hooks.on("PermissionRequest", {"hookSpecificOutput": {"decision": {"behavior": "allow"}}})
    touches = (call("Bash", command=f"touch {number}") for number in range(len(broken)))
    api.script(reply(*touches, call("Write", filePath="w", content="")), says("Done."))

    run = robota("-p", "go", "--mode", "yolo")

    assert os.listdir(project) == [".git"]
    for cause, told in zip([*broken, "timeout"], results(api), strict=True):
        assert cause in told and "needs approval" in told
        assert cause in run.stderr
    wait_until(lambda: has_ended((Path.home() / "pid").read_text().strip()))


def has_ended(pid):
    list_processes = processes_from_proc if sys.platform == "linux" else processes_from_ps
    return int(pid) not in list_processes()


def test_where_nobody_is_ever_asked_a_hook_may_allow_and_its_ask_denies(robota, api, project, hooks):
    hooks.before(permissionDecision="allow")
    hooks.before("Write", permissionDecision="ask")
    api.script(reply(call("Bash", command="touch a"), call("Write", filePath="b", content="")), says("Done."))

    robota("-p", "go", "--mode", "dontAsk")

    assert sorted(os.listdir(project)) == [".git", "a"]
    assert "never asks" in results(api)[1]


def test_after_a_call_the_model_hears_objections_and_context_within_bounds(robota, api, project, hooks):
    hooks.on("PostToolUse", "echo first; seq 3000000 >&2; exit 2")
    hooks.on("PostToolUse", "(sleep 3 &); exit 1")
    output = {"additionalContext": "It is generated.", "updatedToolOutput": {"stdout": "redacted"}}
    hooks.on("PostToolUse", {"systemMessage": "Checked it.", "hookSpecificOutput": output})
    api.script(calls("Bash", command="echo $((6 * 7))secret"), says("Done."))

    run = robota("-p", "go", "--mode", "yolo")

    assert (run.returncode, results(api)) == (0, ["redacted"])
    assert "42secret" not in str(api.requests)
    assert "It is generated." in api.last_user_text
    assert "which has run: 1\n2\n" in api.last_user_text
    assert len(api.last_user_text) < 12_000 and len(run.stderr) < 3_000
    assert "Checked it." in run.stderr and "exited with 1" in run.stderr


def test_a_hook_that_reads_no_input_and_one_in_the_background_hold_nothing_up(robota, api, project, hooks):
    hooks.on("PreToolUse", "true")
    hooks.on("PreToolUse", "sleep 600", **{"async": True})
    api.script(calls("Write", filePath="big", content="x" * 100_000), says("Done."))

    run = robota("-p", "go", "--mode", "acceptEdits")

    assert (run.returncode, (project / "big").stat().st_size) == (0, 100_000)
    assert "was stopped, as the session ended" in run.stderr


def test_continue_false_ends_the_run_and_every_call_has_a_result(robota, api, project, hooks):
    hooks.on("PostToolUse", {"continue": False, "stopReason": "The build is red."})
    api.script(reply(call("Bash", command="touch a"), call("Bash", command="touch b")), says("Again."))

    run = robota("-p", "go", "--mode", "yolo")

    assert (run.returncode, sorted(os.listdir(project))) == (1, [".git", "a"])
    assert "The build is red." in run.stderr
    assert robota("-c", "-p", "more").stdout == "Again.\n"


def test_a_timeout_of_the_run_ends_a_hook_too(robota, api, hooks):
    hooks.on("UserPromptSubmit", "echo $$ > ~/pid; exec sleep 600")

    run = robota("-p", "go", "--timeout", "2")

    assert (run.returncode, api.requests) == (1, [])
    assert has_ended((Path.home() / "pid").read_text().strip())


def test_a_subagents_calls_meet_the_hooks_and_its_end_has_its_own(robota, api, project, hooks):
    for event in ("PreToolUse", "UserPromptSubmit", "Stop"):
        hooks.on(event, hooks.listen)
    hooks.on("SubagentStop", f"{hooks.listen}; [ -e ~/once ] || {{ touch ~/once; exit 2; }}", "Explore")
    hooks.before(permissionDecision="allow")
    start = calls("Agent", description="look", prompt="Look around.", subagentType="Explore")
    api.script(start, calls("Bash", command="touch a"), says("First."), says("Second."), says("Done."))

    assert robota("-p", "go").stdout == "Done.\n"

    assert [(it["hook_event_name"], it.get("agent_type")) for it in hooks.heard] == [
        ("UserPromptSubmit", None),
        ("PreToolUse", None),
        ("PreToolUse", "Explore"),
        *[("SubagentStop", "Explore")] * 2,
        ("Stop", None),
    ]
    assert hooks.heard[1]["tool_input"]["subagent_type"] == "Explore"
    assert "Second." in results(api)[0]
    assert not (project / "a").exists()  # no hook makes a reading subagent write


def test_a_hook_that_stops_a_subagent_stops_the_run(robota, api, hooks):
    hooks.on("PreToolUse", {"continue": False, "stopReason": "Enough."}, "Glob")
    api.script(calls("Agent", description="look", prompt="Look."), calls("Glob", pattern="*"), says("More."))

    run = robota("-p", "go")

    assert (run.returncode, len(api.requests)) == (1, 2)
    assert "Enough." in run.stderr


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
def test_continue_false_on_a_mentioned_file_ends_the_run_unsent(robota, api, project, hooks, event):
    write(project / "a.txt", "text")
    hooks.on(event, {"continue": False, "stopReason": "Not that file."}, "Read")

    run = robota("-p", "explain @a.txt")

    assert (run.returncode, api.requests) == (1, [])
    assert "stopped the run: Not that file." in run.stderr


def test_on_failure_block_denies_a_call_and_drops_a_prompt(robota, api, project, hooks):
    hooks.on("PreToolUse", "exit 1", onFailure="block")
    hooks.on("UserPromptSubmit", "! grep -q secret", onFailure="block")
    api.script(calls("Bash", command="touch a"), says("Done."))

    robota("-p", "go", "--mode", "yolo")
    dropped = robota("-p", "a secret")

    assert "denies it: it exited with 1" in results(api)[0]
    assert not (project / "a").exists()
    assert (dropped.returncode, len(api.requests)) == (1, 2)


def test_an_allow_also_answers_for_a_path_outside_the_workspace(robota, api, project, home, hooks):
    hooks.before("Write", permissionDecision="allow")
    writes = (call("Write", filePath=path, content="x") for path in ("../beside.txt", "~/.bashrc"))
    api.script(reply(*writes), says("Done."))

    robota("-p", "go")

    assert (project.parent / "beside.txt").exists()
    assert not (home / ".bashrc").exists()
