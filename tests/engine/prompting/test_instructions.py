"""Instructions that arrive on the way, and commands that the user runs by name."""

from robota.core.events import Notice
from tests.fake_api import call, calls, reply, says
from tests.support import write


def sent(api, words):
    return str(api.requests[-1]["messages"]).count(words)


async def test_a_subfolders_instructions_arrive_once_and_again_after_a_compaction(start, api, project):
    write(project / "app/CLAUDE.md", "Use tabs.")
    write(project / "app/a.py", "")
    read = call("Read", filePath="app/a.py")
    api.script(reply(read, call("read", filePath="app/a.py")), says("ok"))
    driver = start()
    await driver.ask()
    assert "Use tabs." not in str(api.requests[0]) and sent(api, "Use tabs.") == 1
    assert [result.is_error for result in api.last_results] == [False, False]
    await driver.engine.close()

    driver = start(newest=True)
    api.script(calls("Read", filePath="app/a.py"), says("word " * 20000), says("A summary."), says("ok"))
    await driver.ask()
    assert sent(api, "Use tabs.") == 1
    await driver.engine.compact()
    await driver.ask()
    assert (sent(api, "A summary."), sent(api, "Use tabs.")) == (1, 1)


async def test_a_new_file_brings_its_rule_and_a_denied_one_brings_nothing(start, api, project):
    write(project / ".robota/rules/sql.md", "---\npaths: '*.sql'\n---\nNo SELECT star.")
    write(project / "keys/AGENTS.md", "hunter2")
    api.script(calls("Read", filePath="keys/a"), calls("Write", filePath="db/a.sql", content=""), says("ok"))

    await start(mode="acceptEdits", deny=("Read(keys/**)",)).ask()

    assert (sent(api, "No SELECT star."), sent(api, "hunter2")) == (1, 0)


async def test_a_command_gets_its_files_and_output_and_undo_covers_what_it_ran(start, api, project):
    write(
        project / ".claude/commands/fix.md",
        "---\nmodel: opus\n---\nSee @guide.md @.env !`echo n$0 | tee made`",
    )
    write(project / "guide.md", "The guide.")
    write(project / ".env", "hunter2")
    api.script(says("ok"))
    driver = start(mode="bypassPermissions", deny=("Read(.env)",))

    await driver.ask("/fix 12")

    assert (sent(api, "@.env n12"), sent(api, "The guide."), sent(api, "hunter2")) == (1, 1, 0)
    assert "ignores: model" in driver.of(Notice)[0].text
    await driver.engine.reverse(await driver.engine.preview_undo())
    assert not (project / "made").exists()


def test_a_command_whose_inline_shell_is_not_allowed_is_not_sent(robota, api, project):
    write(project / ".claude/commands/x.md", "---\nallowed-tools: Bash(touch:*)\n---\n!`touch ran`")

    done = robota("-p", "/x")

    assert (done.returncode, api.requests, (project / "ran").exists()) == (1, [], False)
    assert "`touch ran` was denied" in done.stderr


def test_a_skill_answers_to_its_folder_and_an_unknown_name_is_sent_with_a_warning(robota, api, project):
    write(project / ".claude/skills/fix-issue/SKILL.md", "---\nname: fixer\n---\nMend $0.")
    api.script(says("ok"), says("ok"))

    assert robota("-p", "/fix-issue 12").stderr == "" and sent(api, "Mend 12.") == 1
    done = robota("-p", "/fix-isue 12")

    assert (done.returncode, sent(api, "/fix-isue 12"), sent(api, "Mend")) == (0, 1, 0)
    assert "Did you mean /fix-issue?" in done.stderr
