import os

import pytest

from robota.context.instructions import MOST_BYTES
from robota.context.prompt import load_context
from robota.context.skills import expand_skill
from robota.settings.load import load_settings
from robota.settings.resolved import Flags
from tests.support import write


def context(cwd, **flags):
    return load_context(load_settings(cwd, Flags(**flags)), lambda path: path.name != "secret.txt")


def texts(cwd):
    return [file.text for file in context(cwd).files]


def skill(folder, name, front="description: Does it.", body="Steps."):
    return write(folder / name / "SKILL.md", f"---\n{front}\n---\n{body}\n")


def test_the_prompt_of_an_empty_project_is_small(project):
    assert len(context(project).system.replace(str(project), "/home/me/project").encode()) <= 2300


def test_files_come_from_the_user_down_to_the_working_directory_each_once(project, home):
    write(home / ".robota/AGENTS.md", "user")
    write(project.parent / "CLAUDE.md", "above")
    write(project / "AGENTS.md", "root\n")
    write(project / "CLAUDE.md", "root\r\n".encode("utf-16"))
    write(project / "a/AGENTS.md", "replaced")
    write(project / "a/AGENTS.override.md", "override")
    assert texts(project / "a") == ["user", "above", "root", "override"]
    bare = context(project, context_files=False, append_system_prompt="Be terse.")
    assert bare.files == ()
    assert bare.system.endswith("\n\nBe terse.")


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "cp1252"])
def test_accents_survive_the_usual_encodings(project, codec):
    text = "# Café\n\nDon’t touch the résumé parser. It costs €5 – ask Zoë."
    write(project / "AGENTS.md", text.encode(codec))
    assert texts(project) == [text]


def test_a_file_that_anyone_could_have_planted_is_skipped(project):
    write(project.parent / "AGENTS.md", "planted")
    project.parent.chmod(0o777)
    assert texts(project) == []
    assert "anyone can write" in context(project).notices[0]


def test_imports_are_followed_once_and_not_in_code(project):
    write(project / "AGENTS.md", "See @docs/a.md. Ask @someone. `x @b.md `\n```\n@b.md\n```")
    write(project / "docs/a.md", "@../AGENTS.md")
    write(project / "b.md", "b")
    assert [file.path.name for file in context(project).files] == ["AGENTS.md", "a.md"]


@pytest.mark.parametrize("target", ["secret.txt", "../private.txt"])
def test_no_import_link_or_skill_reaches_a_denied_or_outside_file(project, target):
    path = write(project / target, "hunter2")
    write(project / "AGENTS.md", f"@{target}")
    (project / ".claude/skills/s").mkdir(parents=True)
    for name in ("CLAUDE.md", ".claude/skills/s/SKILL.md"):
        (project / name).symlink_to(path)
    found = context(project)
    assert "hunter2" not in found.system
    assert (len(found.notices), found.skills) == (3, ())


def test_pipes_are_skipped_and_a_cut_is_announced_and_spares_the_nearest_file(project):
    os.mkfifo(project / "CLAUDE.md")
    write(project / "AGENTS.md", "é" * MOST_BYTES)
    write(project / "a/AGENTS.md", "nearest")
    found = context(project / "a")
    assert found.files[0].text.startswith("éé")
    assert found.files[-1].text == "nearest"
    assert "Only the first" in found.notices[0]
    assert "not a regular file" in found.notices[1]


def test_manifests_become_facts_even_if_one_is_broken(project):
    write(project / "package.json", {"name": "shop", "scripts": {"test": "x", "lint": "y"}})
    write(project / "pnpm-lock.yaml", "")
    write(project / "tsconfig.json", '{"compilerOptions": {"strict": true,}} // note')
    write(project / "pyproject.toml", "[tool.ruff]\n[tool.pytest]")
    write(project / "Cargo.toml", "[broken")
    write(project / "go.mod", "module shop\n\ngo 1.22\n")
    assert context(project).system.splitlines()[-5:] == [
        "- package.json: Node.js; package manager: pnpm; name: shop; scripts: test, lint",
        "- tsconfig.json: TypeScript; strict: True",
        "- pyproject.toml: Python; configured tools: ruff, pytest",
        "- Cargo.toml: Rust; note: could not be parsed",
        "- go.mod: Go; module: shop; go: 1.22",
    ]


def test_the_earlier_skill_wins_and_its_body_stays_out_of_the_prompt(project, home):
    folders = [project / name for name in ("extra", ".robota/skills", ".agents/skills", ".claude/skills")]
    for path in [skill(folder, "ship") for folder in (*folders, home / ".robota/skills")]:
        found = context(project, skills_dirs=(project / "extra",))
        assert [item.path for item in found.skills] == [path.resolve()]
        assert f"- ship: Does it. ({path.resolve()})" in found.system
        assert "Steps." not in found.system
        path.unlink()


@pytest.mark.parametrize(
    ("front", "description"),
    [
        ("description: Use when: fixing #12", "Use when: fixing #12"),
        ("description: One: a\n  two: b\nargument-hint: [a] [b]", "One: a two: b"),
        ("description: >\n  Folded: one\n  two", "Folded: one two"),
        ('description: "Quoted: it"\r\nname: s', "Quoted: it"),
        ("description:\xa0Pasted\xa0text", "Pasted text"),
        ("name: A Title", "Steps."),
    ],
)
def test_front_matter_is_read_as_its_author_meant(project, front, description):
    skill(project / ".claude/skills", "s", front)
    assert [(item.name, item.description) for item in context(project).skills] == [("s", description)]


@pytest.mark.parametrize("text", ["", "---\nname: x", "---\ndescription: [open\n---\nx", "---\n- a\n---\nx"])
def test_a_broken_skill_is_skipped_by_name(project, text):
    write(project / ".robota/skills/bad/SKILL.md", text)
    skill(project / ".robota/skills", "good")
    found = context(project)
    assert [item.name for item in found.skills] == ["good"]
    assert ".robota/skills/bad/SKILL.md" in found.notices[0]


def test_a_projects_skill_folder_may_not_link_out_but_the_users_may(project, home):
    outside = skill(home / "dotfiles", "s").parent
    for folder, names in ((project, []), (home, ["s"])):
        (folder / ".robota/skills").mkdir(parents=True)
        (folder / ".robota/skills/s").symlink_to(outside)
        assert [item.name for item in context(project).skills] == names


def test_arguments_are_filled_in_or_appended_and_nothing_runs(project):
    skill(project / ".robota/skills", "a", body="Fix $ARGUMENTS[1] of $ARGUMENTS for $1. !`touch ran`")
    skill(project / ".robota/skills", "b", "disable-model-invocation: true")
    found = context(project)
    assert expand_skill(found.skills[0], r"x \1").endswith(r"Fix \1 of x \1 for $1. !`touch ran`")
    assert expand_skill(found.skills[1], "now").endswith("Steps.\n\nArguments: now")
    assert "- b:" not in found.system
    assert not (project / "ran").exists()
