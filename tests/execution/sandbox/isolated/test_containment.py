"""What a script cannot do in `auto`, how the model is told, and the way out."""

from pathlib import Path

import pytest

from robota.core.events import ApprovalRequested
from tests.fake_api import call, calls, says
from tests.support import write


@pytest.mark.parametrize("can_ask", [False, True])
async def test_a_script_cannot_write_outside_and_is_told_so_behind_a_pipe(auto, can_ask):
    session = auto()
    if can_ask:
        session.engine.attend()

    [result] = await session.run("""python -c "open('/usr/file', 'w')" 2>&1 | tail -1""")

    assert not Path("/usr/file").exists() and not result.is_error
    assert "/usr/file is outside the workspace" in result.text
    assert ("outsideSandbox" in result.text) is can_ask


async def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(auto):
    results = await auto().run(
        "cat missing.txt ~/missing.txt; exit 4",
        "python -c 'import nope'",
        "echo 'Could not resolve \"./app\"'; exit 1",
        "kill 99999",
        "exec 3<>/dev/tcp/127.0.0.1/9",
    )

    assert [each.text for each in results if "sandbox" in each.text or not each.is_error] == []


async def test_a_hidden_file_is_not_taken_for_an_absent_one(auto, project):
    write(project / ".env", "hush")

    there, absent = await auto({"permissions": {"deny": ["Read(.env*)"]}}).run("[ -f .env ]", "test -f .env2")

    assert "It exists" in there.text and "sandbox" not in absent.text


async def test_credentials_are_hidden_from_scripts_and_from_read(auto, home, project, monkeypatch):
    stores = (".ssh/id_ed25519", ".aws/credentials", ".config/gh/hosts.yml", ".npmrc", ".git-credentials")
    for name in stores:
        write(home / name, "hush")
    monkeypatch.setenv("GITHUB_TOKEN", "hush")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
    write(project / "look.sh", f"cat ~/{' ~/'.join(stores)} /proc/*/environ; env")

    script, read = await auto().run("sh look.sh", call("Read", filePath="~/.ssh/id_ed25519"))

    assert "hush" not in script.text and "~/.ssh/id_ed25519 is hidden" in script.text
    assert read.is_error and "deny rule Read(~/.ssh)" in read.text


async def test_a_subagents_denials_confine_its_scripts_and_not_its_parents(auto, api, project):
    definition = "---\ndescription: Helps.\ndisallowedTools: Read(private.txt), Edit(kept.txt)\n---\n"
    write(project / ".claude/agents/helper.md", definition)
    write(project / "private.txt", "hush")
    write(project / "kept.txt", "")
    write(project / "look.sh", "cat private.txt; echo $1 >> kept.txt")
    delegation = calls("Agent", description="Look", prompt="Look.", subagentType="helper")
    child, parent = calls("Bash", command="sh look.sh child"), calls("Bash", command="sh look.sh parent")
    api.script(delegation, child, says("Looked."), parent, says("Done."))

    await auto().ask()

    assert "hush" not in str(api.requests[2]) and "hush" in api.last_results[0].text
    assert (project / "kept.txt").read_text() == "parent\n"


async def test_the_file_tools_and_commands_share_one_tmp(auto, home, tmp_path):
    name = f"/tmp/{tmp_path.name}-note"
    write(home / "private", "hush")

    *working, linked = await auto().run(
        call("Write", filePath=f"{name}/a", content="one\n"),
        f"cat {name}/a > {name}/b; ln -s ~/private {name}/link",
        call("Read", filePath=f"{name}/b"),
        call("Grep", pattern="one", path=name),
        call("Bash", command="cat b", workingDirectory=name),
        call("Read", filePath=f"{name}/link"),
    )

    assert [each.text for each in working if each.is_error] == [] and not Path(name).exists()
    assert "one" in working[2].text and "/b" in working[3].text and working[4].text == "one"
    assert "needs approval" in linked.text


@pytest.mark.parametrize(
    "arguments",
    [
        {"outsideSandbox": True, "reason": "to set it up"},
        {"dangerouslyDisableSandbox": True, "description": "to set it up"},
    ],
)
async def test_the_way_out_asks_with_the_reason(auto, home, arguments):
    session = auto({"permissions": {"allow": ["Bash", "Bash(touch *)"]}})
    session.answers("n", "y")

    await session.run(*(call("Bash", command=f"touch ~/{name}", **arguments) for name in ("no", "yes")))

    assert not (home / "no").exists() and (home / "yes").exists()
    assert session.of(ApprovalRequested)[0].call.input["reason"] == "to set it up"
