import json
import re

from robota.engine.commands.table import BY_NAME
from robota.frontends.repl.blocks import KEYS
from tests.fake_api import calls, reply, says, text
from tests.support import REPOSITORY, write


def test_commands_show_and_switch_and_a_mistyped_one_is_not_sent(launch, api, project):
    write(project / "AGENTS.md", "Be brief.")
    write(
        project / ".agents/skills/greet/SKILL.md",
        "---\nname: greet\ndescription: Say hello\n---\nWave twice.",
    )
    tty = launch("--disallowedTools", "Bash(rm *)")
    tty.idle()
    for line, expected in [
        ("/help", "take back the last turn's file changes"),
        ("/mode", "Current permission mode: default"),
        ("/mode audit", "Permission mode set to: review"),
        ("/mode back", "Permission mode set to: default"),
        ("/mode plna", "Did you mean plan?"),
        ("/mode plan show", "There is no plan yet"),
        ("/coding", "Permission mode set to: build"),
        ("/model", "Current model: claude-sonnet-5-6"),
        ("/model claude-opus-5-6", "Model set to: claude-opus-5-6"),
        ("/thinking loud", "Unknown thinking level"),
        ("/thinking low", "Thinking level set to: low"),
        ("/status", "Instructions AGENTS.md"),
        ("/permissions", "Bash(rm *) --disallowedTools"),
        ("/config", "provider.model"),
        ("/skills", "/greet Say hello"),
        ("/reload", "Reloaded"),
        ("/stop", "Nothing is running"),
        ("/compact", "nothing to compact"),
        ("/undo", "no file changes to undo"),
        ("/undo 3", "takes no arguments"),
        ("/stauts", "Did you mean /status?"),
        ("/queue /diff", "Only a message to the model can be queued"),
    ]:
        tty.command(line, expected)
    tty.at("› /diff")
    tty.press("\r")
    tty.see("changed no files")
    assert not api.requests

    usage = {"input_tokens": 1000, "cache_read_input_tokens": 3000, "output_tokens": 500}
    api.script(reply(text("A path."), usage=usage), says("Waved."), says("Drafted."))
    tty.command("/tmp/x.log is empty", "A path.")
    assert api.last_request["model"] == "claude-opus-5-6"
    tty.command("/cost", "Cache read 3,000 tokens at $0.20 a million")
    tty.see("Cost $0.0146")
    assert tty.status_line.startswith("  build · opus-5-6 · low · 0% context · $0.01 · 75% cached")
    tty.command("/greet warmly", "Waved.")
    assert "Wave twice." in api.last_user_text
    tty.command("/init", "Drafted.")
    assert "AGENTS.md" in api.last_user_text
    api.script(says("Once."))
    tty.command("/cowork sort the letters", "Once.")
    assert tty.text.count("sort the letters") == 1
    tty.press("/quit\r")
    assert tty.exit_code() == 0


def test_undo_redo_and_rewind_preview_then_ask(launch, api, project):
    first, second = project / "first.txt", project / "second.txt"
    api.script(
        calls("Write", filePath="first.txt", content="one\n"),
        says("Wrote one."),
        calls("Bash", command="echo two > second.txt; echo three > third.txt"),
        says("Wrote two."),
    )
    tty = launch("write one", "--mode", "bypassPermissions")
    tty.see("Wrote one.")
    tty.idle()
    tty.command("write two", "Wrote two.")
    tty.command("/diff", "added second.txt +1 -0 1 + two")
    write(project / "third.txt", "the user's own\n")

    tty.command("/undo", "delete second.txt")
    tty.answer("Undo? [y/N]", "n")
    assert "leave alone third.txt" in tty.text and second.exists()
    tty.send("/undo")
    tty.answer("Undo? [y/N]", "y")
    tty.see("Undo done")
    assert not second.exists() and (project / "third.txt").read_text() == "the user's own\n"
    tty.send("/redo")
    tty.answer("Redo? [y/N]", "y")
    tty.see("Redo done")
    assert second.read_text() == "two\n"

    tty.command("/rewind 9", "from 1 to 2")
    tty.send("/rewind")
    tty.answer("which? [1-2]", "1")
    tty.answer("Rewind? [y/N]", "y")
    tty.at("› write one")
    assert not first.exists() and not second.exists()


def test_undo_lets_files_be_picked(launch, api, project):
    api.script(calls("Bash", command="for name in a b c; do echo $name > $name; done"), says("Made three."))
    tty = launch("make three", "--mode", "bypassPermissions")
    tty.see("Made three.")
    tty.idle()
    for picks, outcome in (("4", "Nothing was changed"), ("1, 3", "2 files changed")):
        tty.command("/undo", "The turn: make three")
        tty.answer("Undo? [y/N]", "p")
        tty.answer("Which files? [1-3]", picks)
        tty.see(outcome)
    assert [path.name for path in project.glob("?")] == ["b"]


def test_sessions_are_named_picked_forked_and_exported(launch, api, project):
    api.script(says("About apples."), says("About pears."), says("Apples again."))
    tty = launch("apples")
    tty.see("About apples.")
    tty.idle()
    tty.command("/rename fruit talk", "renamed")
    tty.command("/export", "Wrote robota-")
    assert "About apples." in next(project.glob("robota-*.md")).read_text()
    tty.command("/clear", "Started a new session")
    tty.command("pears", "About pears.")
    assert "apples" not in json.dumps(api.last_request["messages"])

    other = launch()
    other.idle()
    other.send("/sessions all")
    other.answer("search]", "pear")
    other.see("1 pears", 2)
    other.answer("search]", "1")
    other.answer("Work on a copy of it? [y/N]", "y")
    other.see("About pears.")

    tty.command("/resume fruit talk", "About apples.")
    tty.command("more", "Apples again.")
    assert "About apples." in json.dumps(api.last_request["messages"])


def test_background_jobs_are_listed_and_stopped(robota, api):
    api.script(calls("Bash", command="sleep 600", background=True), says("Started."))
    done = robota("--allowedTools", "Bash", input="serve\n/jobs\n/jobs stop 7\n/jobs stop 1\n/jobs\n")
    assert re.search(
        r"1  running  sleep 600.*no job 7.*Job 1 has ended.*1  ended  sleep 600", done.stdout, re.DOTALL
    )


def test_the_manual_names_every_command_and_key():
    manual = (REPOSITORY / "docs" / "repl.md").read_text()
    assert [name for name in BY_NAME if not re.search(rf"`{name}\b", manual)] == []
    assert [key for keys, _ in KEYS for key in keys.split(", ") if key not in manual.replace("`", "")] == []
