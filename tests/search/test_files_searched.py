"""Which files the two tools look at. Each test holds ripgrep and the Python path to the same answer."""

import os
import random
import re
import shutil

import pytest

from robota.core.errors import ToolError
from tests.support import git, write


def plant(root, *names):
    for name in names:
        write(root / name, "needle\n")


async def test_both_tools_share_nested_and_global_ignore_rules(project, home, rows):
    write(project / ".gitignore", "*.log\r\n/top.txt\nbuild/\nsub/deep/*.gen\n\\#hash\nspace.txt  \n[bad\n")
    write(project / "sub/.gitignore", "!keep.log\nlocal\n")
    write(project / ".ignore", "by-ignore\n!wanted.log\n")
    write(project / ".git/info/exclude", "private.txt\n")
    write(home / "excludes", "*.swp\n")
    git(project, "config", "--global", "core.excludesFile", "~/excludes")
    write(project.parent / ".gitignore", "*\n")
    write(project / "inner/.git/HEAD", "needle\n")
    kept = [".github/ci.yml", "inner/a.log", "sub/build", "sub/keep.log", "sub/top.txt", "wanted.log"]
    plant(project, *kept, "a.log", "top.txt", "build/a", "sub/deep/a.gen", "#hash", "space.txt", ".git/x")
    plant(project, "sub/local/a", "sub/a.log", "by-ignore", "sub/private.txt", "sub/a.swp", "inner/b.swp")

    assert await rows("Grep", "needle", outputMode="files_with_matches") == kept
    assert await rows("Glob", "**") == sorted([*kept, ".gitignore", ".ignore", "sub/.gitignore"])
    assert await rows("Grep", "needle", outputMode="files_with_matches", path="sub") == kept[2:5]


@pytest.mark.parametrize("where", ["--global", "--local", "included"])
async def test_a_change_of_the_global_ignore_file_counts_at_once(project, home, rows, where):
    plant(project, "a", "b")
    if where == "included":
        git(project, "config", "--global", "include.path", str(home / "more"))
        where = f"--file={home / 'more'}"
    assert await rows("Glob", "*") == ["a", "b"]

    for ignored, kept in ("ab", "ba"):
        write(home / f"without-{ignored}", f"{ignored}\n")
        git(project, "config", where, "core.excludesFile", f"~/without-{ignored}")
        assert await rows("Glob", "*") == [kept]


async def test_the_two_paths_agree_on_random_ignore_files(project, searcher):
    chance = random.Random(7)
    names = ["a", "b", "ab.x"]
    plant(project, *(f"{a}/{b}/{c}" for a in "ab" for b in "ab" for c in names), "a/ab.x", "ab.x")
    parts = [*names, "*", "**", "*.x", "?", "[ab]", "[!a]", "{a,b}", "a*"]
    for _ in range(15):
        for directory in (".", "a", "a/b"):
            globs = ("/".join(chance.sample(parts, chance.randint(1, 3))) for _ in range(2))
            lines = [
                chance.choice(["", "", "!", "/"]) + glob + chance.choice(["", "", "/"]) for glob in globs
            ]
            write(project / directory / ".gitignore", "\n".join(lines))
        for path in (".", "a"):
            fast, slow = [await searcher(name)("Glob", "**", path=path) for name in ("rg", "python")]
            assert fast.text == slow.text, (path, [file.read_text() for file in project.rglob(".gitignore")])


async def test_ignore_files_count_without_git(project, rows):
    shutil.rmtree(project / ".git")
    write(project / ".gitignore", "*.log\n")
    plant(project, "src/a.log", "src/a.txt")
    assert await rows("Glob", "src/*") == ["src/a.txt"]


async def test_a_filename_filter_does_not_switch_ignoring_off(project, rows):
    write(project / ".gitignore", "node_modules\nignored.md\n")
    plant(project, "node_modules/x/a.md", "ignored.md", "z.md")
    assert await rows("Glob", "**/*.md") == ["z.md"]
    assert await rows("Grep", "needle", glob="*.md") == ["z.md:1:needle"]
    assert await rows("Grep", "needle", type="md") == ["z.md:1:needle"]


async def test_an_ignored_path_is_searched_when_it_is_named(project, rows):
    write(project / ".gitignore", "node_modules/\ndist\nout/*\n.env\n")
    write(project / "venv/.gitignore", "*\n")
    plant(project, "node_modules/x/dist/a.js", "out/a.js", "venv/lib/a.js", ".env")
    assert await rows("Glob", "node_modules/x/**/*.js") == ["node_modules/x/dist/a.js"]
    assert await rows("Glob", ".env") == [".env"]
    for path, found in {"out": "out/a.js", "venv": "venv/lib/a.js", ".env": ".env"}.items():
        assert await rows("Grep", "needle", path=path) == [f"{found}:1:needle"]


@pytest.mark.parametrize("tool", ["Glob", "Grep"])
async def test_an_empty_result_names_what_ignore_rules_skipped(project, search, tool):
    write(project / ".gitignore", "scripts/\n")
    plant(project, "scripts/needle")
    result = await search(tool, "needle")
    assert "Skipped by ignore rules: scripts/" in result.text
    assert not result.is_error


async def test_globs_follow_ripgrep(project, rows):
    plant(project, "a.ts", "b.tsx", "src/c.ts", "src/x/d.ts", "src/[id]/e.js", "lib/src/f.js")
    for pattern, found in {
        "*.{ts,tsx}": ["a.ts", "b.tsx", "src/c.ts", "src/x/d.ts"],
        "./*.ts": ["a.ts"],
        "src/*.ts": ["src/c.ts"],
        "{src,lib}/**/?.js": ["lib/src/f.js", "src/[id]/e.js"],
        "**/src/**/[!c-e].*": ["lib/src/f.js"],
        "src/\\[id\\]/*": ["src/[id]/e.js"],
        f"{project}/src/x/*": ["src/x/d.ts"],
        "missing/*.ts": [],
    }.items():
        assert await rows("Glob", pattern) == found, pattern


async def test_a_grep_filter_takes_lists_exclusions_and_either_starting_point(project, rows):
    plant(project, "a.py", "b.js", "src/c.py", "src/tests/d.py")
    options = {"outputMode": "files_with_matches"}
    assert await rows("Grep", "needle", glob="*.js,*.py !tests", **options) == ["a.py", "b.js", "src/c.py"]
    assert await rows("Grep", "needle", glob="src/*.py", path="src", **options) == ["src/c.py"]


async def test_links_and_pipes_are_not_followed(project, tmp_path, rows):
    plant(tmp_path, "outside/a.txt")
    plant(project, "real.txt")
    (project / "out").symlink_to(tmp_path / "outside")
    (project / "file.txt").symlink_to(tmp_path / "outside/a.txt")
    (project / "loop").symlink_to(project)
    os.mkfifo(project / "pipe.txt")
    assert await rows("Glob", "{out,.}/**") == ["real.txt"]
    assert await rows("Grep", "needle") == ["real.txt:1:needle"]


@pytest.mark.parametrize("pattern", ["{..,a}/*", "*/../../*", "{/tmp,a}/*", ".{.,}/*"])
async def test_a_glob_cannot_leave_the_directory_that_was_judged(searcher, pattern):
    with pytest.raises(ToolError, match="leaves the directory"):
        await searcher("python")("Glob", pattern)


async def test_odd_names_stay_on_one_row(project, rows):
    plant(project, "-e", "a b:1:c", "new\nline", "é\x1b.txt")
    shown = ["-e", "a b:1:c", "new␊line", "é␛.txt"]
    assert await rows("Glob", "*") == shown
    assert await rows("Grep", "needle") == [f"{name}:1:needle" for name in shown]


async def test_a_name_that_is_not_utf8_is_searched(project, rows):
    try:
        plant(project, os.fsdecode(b"caf\xe9"))
    except OSError:
        pytest.skip("this file system refuses such names")
    assert await rows("Grep", "needle") == ["caf\ufffd:1:needle"]


def public(path):
    return "private" not in path.parts


async def test_denied_files_are_withheld_and_the_result_says_so(project, search):
    plant(project, "private/key.txt", "open.txt")
    for result in (
        await search("Glob", "*.txt", may_read=public),
        await search("Grep", "needle", may_read=public),
    ):
        assert result.text.startswith("open.txt")
        assert "withheld" in result.text
        assert "key" not in result.text
    assert "withheld" not in (await search("Grep", "needle")).text


@pytest.mark.parametrize("others", [0, 2_100])
async def test_a_result_is_the_same_whether_or_not_a_denied_file_matches(project, search, others):
    plant(project, "open.txt")
    for number in range(others):
        (project / f"f{number}").touch()
    results = []
    for secret in ("needle", "other"):
        write(project / "private/key.txt", secret)
        results.append((await search("Grep", "needle", may_read=public, limit=1)).text)
    assert results[0] == results[1]
    assert "withheld" in results[0]


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read everything")
async def test_an_unreadable_directory_gives_the_other_matches_and_a_warning(project, search):
    plant(project, "closed/a.txt", "open.txt", "shut.txt")
    (project / "closed").chmod(0)
    (project / "shut.txt").chmod(0)
    found, empty = await search("Grep", "needle"), await search("Grep", "absent")
    (project / "closed").chmod(0o700)
    assert found.text == "open.txt:1:needle\n[Incomplete: could not read closed, shut.txt.]"
    assert empty.text.startswith("Nothing was found in the part that was searched.")


async def test_a_directory_too_deep_to_open_is_reported(project, search):
    plant(project, "open.txt")
    for _ in range(20):
        os.mkdir("d" * 250)
        os.chdir("d" * 250)
    os.chdir(project)
    assert (await search("Grep", "needle")).text.startswith("open.txt:1:needle\n[Incomplete: could not read")


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("Grep", {"pattern": "a", "path": "missing"}, "does not exist"),
        ("Grep", {"pattern": "a", "path": ".git"}, "never searched"),
        ("Grep", {"pattern": "a", "path": "pipe"}, "is a pipe"),
        ("Grep", {"pattern": "a", "path": "binary"}, "binary file"),
        ("Grep", {"pattern": "f(a"}, "not a valid regex"),
        ("Grep", {"pattern": "a", "type": "zig"}, "Use glob instead, such as '*.zig'"),
        ("Grep", {"pattern": "a", "-o": True, "-C": 1}, "cannot be combined"),
        ("Glob", {"pattern": "*.{a,b"}, "never closed"),
        ("Glob", {"pattern": "{a,b}" * 30}, "over 256 choices"),
        ("Glob", {"pattern": "*", "path": "binary"}, "Give a directory"),
    ],
)
async def test_a_search_that_cannot_run_is_an_error_with_its_cause(project, search, tool, arguments, message):
    os.mkfifo(project / "pipe")
    write(project / "binary", b"a\0")
    with pytest.raises(ToolError, match=re.escape(message)):
        await search(tool, **arguments)


async def test_a_glob_by_extension_lists_nothing_of_gits_own(project, rows):
    plant(project, ".git/hooks/a.sample", "nested/.git/b.sample", ".github/c.sample")

    assert await rows("Glob", "*.sample") == [".github/c.sample"]


@pytest.mark.parametrize("folder", ["[lang]", "[[...slug]]", "[post-id]", "[a]/[b]", "(shop)", "{{name}}"])
async def test_a_glob_finds_the_folder_that_it_spells(rows, project, folder):
    for name in (f"app/{folder}/page.ts", "app/other/page.ts", "app/[x].ts"):
        write(project / name, "needle")

    assert await rows("Glob", f"app/{folder}/**") == [f"app/{folder}/page.ts"]
    assert await rows("Grep", "needle", glob=f"**/{folder}/*.[jt]s") == [f"app/{folder}/page.ts:1:needle"]
    assert await rows("Glob", "[x].ts") == ["app/[x].ts"]


async def test_people_are_shown_each_notes_whole_fact_and_none_of_its_advice(project, search):
    write(project / ".gitignore", "1. Draft\n")
    write(project / "1. Draft/a.txt", "needle")

    result = await search("Grep", "needle")

    assert result.text.endswith("[Skipped by ignore rules: 1. Draft/. Give one as path to search it.]")
    assert result.shown.endswith("[Skipped by ignore rules: 1. Draft/.]")
