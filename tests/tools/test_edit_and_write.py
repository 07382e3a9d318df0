import asyncio
import os
import random
import subprocess

import pytest

from robota.system.diffs import diff
from robota.tools.arguments import parse_arguments
from robota.tools.files.edit import EDIT
from tests.support import write

SAVED_AS = {
    "lf": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("é\n", "é\r\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "utf-8 mark": lambda text: text.encode("utf-8-sig"),
    "utf-16 crlf": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be mark": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "cp1252": lambda text: text.encode("cp1252"),
    "stray byte": lambda text: text.encode().replace(b"last", b"la\xffst"),
}
BEFORE = "first\ncafé\nthé old\nlast\n"


@pytest.fixture
def edit(call, work):
    async def run(before, old, new, **options):
        path = write(work / "a.txt", before)
        result = await call("Edit", filePath="a.txt", oldString=old, newString=new, **options)
        return result, path.read_bytes()

    return run


@pytest.mark.parametrize("form", SAVED_AS)
async def test_edit_changes_only_the_intended_bytes(edit, form):
    save = SAVED_AS[form]
    _, after = await edit(save(BEFORE), "first\ncafé\nthé old", "first\ncafé\nthé new ü\nadded")
    assert after == save("first\ncafé\nthé new ü\nadded\nlast\n")


@pytest.mark.parametrize("form", SAVED_AS)
async def test_writing_back_what_was_read_changes_only_the_intended_bytes(call, work, form):
    path = write(work / "a.txt", SAVED_AS[form](BEFORE))
    rows = (await call("Read", filePath="a.txt")).text.splitlines()[:4]
    content = "\n".join(row.partition("│")[2] for row in rows) + "\n" * (form != "no final newline")
    await call("Write", filePath="a.txt", content=content.replace("old", "new"))
    assert path.read_bytes() == SAVED_AS[form](BEFORE.replace("old", "new"))


async def test_inserted_lines_get_the_ending_of_their_neighbours(edit):
    _, after = await edit("a x\r\nb x\nc x\r\nd x", "x", "x\ny", replaceAll=True)
    assert after == b"a x\r\ny\r\nb x\ny\nc x\r\ny\r\nd x\r\ny"


async def test_random_edits_of_mixed_files_leave_the_rest_alone(edit):
    chance = random.Random(7)
    for _ in range(60):
        lines = [f"w{n}" + chance.choice(["\n", "\r\n", "\n\r\n"]) for n in range(10, 22)]
        a, b = sorted(chance.sample(range(13), 2))
        word = f"w{chance.randrange(a, b) + 10}"
        old = "".join(lines[a:b]).replace("\r", "")
        _, after = await edit("".join(lines), old, old.replace(word, "new words"))
        assert after == "".join(lines).replace(word, "new words").encode()


async def test_text_that_the_encoding_cannot_hold_is_refused(edit):
    result, after = await edit(b"caf\xe9 cr\xe8me x\n", "x", "漢")
    assert result.is_error and "cp1252" in result.text and "U+6F22" in result.text
    assert after == b"caf\xe9 cr\xe8me x\n"


@pytest.mark.parametrize("accent", ["é", "漢", "🙂"])
async def test_a_first_accent_that_straddles_a_chunk_is_utf_8(edit, accent):
    start = "old\n".ljust(65_535, "\n") + accent
    assert (await edit(start, "old", "é"))[1] == start.replace("old", "é").encode()


async def test_a_file_that_would_not_survive_saving_is_refused(edit):
    cut_short = "some text\n".encode("utf-16") + b"x"
    result, after = await edit(cut_short, "some", "more")
    assert result.is_error and after == cut_short


async def test_replacement_text_is_literal(edit):
    new = r"$1 $& $$ \1 \g<0> \n \\ {x}"
    assert (await edit("a.*b\n", ".*", new))[1] == f"a{new}b\n".encode()


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("it’s “old” — yes\n", 'it\'s "old" - yes', 'it\'s "new" - yes', "it’s “new” — yes\n"),
        ("it’s a\nit's a\n", "it's a", "it's b", "it’s a\nit's b\n"),
        ("it’s\n", "it’s", "it's", "it's\n"),
        ("cafe\u0301 old\n", "café old", "café new", "cafe\u0301 new\n"),
        ("\x1b[1m old\n", "␛[1m old", "␛[1m new", "\x1b[1m new\n"),
    ],
)
async def test_an_exact_match_wins_and_a_loose_one_keeps_the_files_characters(edit, before, old, new, after):
    assert (await edit(before, old, new))[1] == after.encode()


@pytest.mark.parametrize(
    ("before", "old", "cause"),
    [
        ("x\ny\nx\n", "x", "2 places (lines 1, 3)"),
        ("aaa", "aa", "2 places"),
        ("it’s\nit‘s\n", "it's", "None is exact"),
        ("text\n", "", "empty"),
        ("text\n", "1│text", "line numbers"),
        ("text\n", "something else", "Read the file again"),
        ("the replacement\n", "what it was", "already there"),
        ("the replacement\n", "the replacement", "the same"),
        ("\0\1\2 x", "x", "binary"),
    ],
)
async def test_a_doubtful_edit_changes_nothing_and_says_why(edit, before, old, cause):
    result, after = await edit(before, old, "the replacement")
    assert result.is_error and cause in result.text and after == before.encode()


async def test_a_miss_shows_the_nearest_text_with_its_whitespace(edit):
    before = "package x\n\nfunc f() {\n\tif ok { \n\t\treturn\n\t}\n}\n"
    result, _ = await edit(before, "func f() {\n    if ok {\n        return", "x")
    assert "differs on line 4" in result.text
    assert result.text.endswith("3│func f() {\n4│→if ok {·\n5│→→return")
    result, _ = await edit("a = 1\ntotal = compute(items, tax)\n", "compute(item, tax)", "x")
    assert result.text.endswith("2│total = compute(items, tax)")


async def test_several_edits_apply_in_order_all_or_none(call, work):
    path = write(work / "a.txt", "one two two\n")
    edits = [{"oldString": "one", "newString": "two"}, {"old_string": "two", "new_string": "2"}]
    assert "edit 2 of 2" in (await call("Edit", filePath="a.txt", edits=edits)).text
    assert path.read_text() == "one two two\n"
    edits[1]["replace_all"] = True
    assert "4 replacements" in (await call("Edit", filePath="a.txt", edits=edits)).text
    assert path.read_text() == "2 2 2\n"


async def test_a_preview_shows_the_diff_and_writes_nothing(call, work):
    path = write(work / "a.txt", "a\r\nb\r\n")
    args = parse_arguments(
        EDIT.name, EDIT.arguments, {"filePath": "a.txt", "oldString": "b", "newString": "c"}
    )
    change = await EDIT.preview(args, call.workspace)
    assert change.diff == "--- a.txt\n+++ a.txt\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
    assert (change.before, change.after) == (path.read_bytes(), b"a\r\nc\r\n")


@pytest.mark.parametrize("seed", range(6))
def test_git_can_apply_the_diff(tmp_path, seed):
    chance = random.Random(seed)
    old = [f"{chance.randrange(3000)}\n" for _ in range(chance.choice([1, 40, 6000]))]
    new = list(old)
    for _ in range(chance.choice([1, 30])):
        at = chance.randrange(len(new) + 1)
        new[at : at + chance.choice([0, 1, 700])] = [f"new {n}\n" for n in range(chance.choice([1, 2, 1500]))]
    after = "".join(new)[: -1 if seed % 2 else None]
    path = write(tmp_path / "f", "".join(old))
    subprocess.run(["git", "apply"], input=diff("f", "".join(old), after).encode(), cwd=tmp_path, check=True)
    assert path.read_text() == after


async def test_the_diff_of_an_enormous_line_shows_the_change_and_little_else(edit):
    result, _ = await edit("x" * 500_000 + "old" + "y" * 500_000, "old", "new")
    assert "xoldy" in result.diff and "xnewy" in result.diff and len(result.diff) < 3_000


async def test_write_creates_folders_and_may_then_replace_its_own_file(call, work):
    assert (await call("Write", filePath="a/b/c.txt", content="one\n")).text == "Created a/b/c.txt (1 line)."
    await call("Edit", filePath="a/b/c.txt", oldString="one", newString="two")
    assert "-two\n+three\n" in (await call("Write", filePath="a/b/c.txt", content="three\n")).diff


async def test_write_needs_the_whole_file_to_have_been_read(call, work):
    path = write(work / "a.txt", "1\n2\n3\n")
    await call("Edit", filePath="a.txt", oldString="1", newString="one")
    await call("Read", filePath="a.txt", limit=2)
    assert "not seen" in (await call("Write", filePath="a.txt", content="new")).text
    await call("Read", filePath="a.txt", offset=3)
    await call("Write", filePath="a.txt", content="new")
    assert path.read_text() == "new"


async def test_only_a_change_of_content_makes_a_read_stale(call, work):
    path = write(work / "a.txt", "a\nb\n")
    await call("Read", filePath="a.txt")
    os.utime(path, (1, 1))
    assert not (await call("Write", filePath="a.txt", content="a\nc\n")).is_error
    path.write_text("a\nc\nby hand\n")
    assert "changed elsewhere" in (await call("Edit", filePath="a.txt", oldString="c", newString="d")).text
    assert "has changed since" in (await call("Write", filePath="a.txt", content="x")).text
    assert path.read_text() == "a\nd\nby hand\n"


async def test_what_is_saved_during_an_approval_is_not_overwritten(call, work):
    path, new = write(work / "a.txt", "old\n"), work / "new.txt"
    results = [
        await call(
            "Edit", lambda: path.write_text("old\nmine"), filePath="a.txt", oldString="old", newString="x"
        ),
        await call("Write", lambda: new.write_text("mine"), filePath="new.txt", content="x"),
    ]
    assert all("nothing was written" in result.text for result in results)
    assert (path.read_text(), new.read_text()) == ("old\nmine", "mine")


async def test_a_link_that_is_repointed_during_an_approval_is_not_followed(call, work):
    files, link = [write(work / name, "same") for name in "ab"], work / "link"
    link.symlink_to("a")

    def repoint():
        link.unlink()
        link.symlink_to("b")

    assert (
        "another file" in (await call("Edit", repoint, filePath="link", oldString="same", newString="x")).text
    )
    assert [file.read_text() for file in files] == ["same", "same"]


async def test_a_file_is_edited_through_its_link_and_stays_executable(call, work):
    path = write(work / "deploy.sh", "old")
    path.chmod(0o750)
    (work / "link").symlink_to("deploy.sh")
    await call("Read", filePath="deploy.sh")
    await call("Write", filePath="link", content="new")
    assert (work / "link").is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o750)


async def test_a_read_only_file_is_left_alone(call, work):
    path = write(work / "a.txt", "old")
    path.chmod(0o444)
    assert "read-only" in (await call("Edit", filePath="a.txt", oldString="old", newString="new")).text
    assert path.read_text() == "old"


@pytest.mark.parametrize("name", ["folder", "new/", "file/below"])
async def test_write_refuses_a_path_that_cannot_be_a_file(call, work, name):
    write(work / "folder" / "x", "x")
    write(work / "file", "x")
    result = await call("Write", filePath=name, content="x")
    assert result.is_error and "directory" in result.text
    assert sorted(os.listdir(work)) == ["file", "folder"]


async def test_no_edit_that_reports_success_is_lost_to_another(call, work):
    path = write(work / "a.txt", "a b c d e f")
    edits = [call("Edit", filePath="a.txt", oldString=x, newString=x.upper()) for x in "abcdef"]
    succeeded = [not result.is_error for result in await asyncio.gather(*edits)]
    assert any(succeeded) and [word.isupper() for word in path.read_text().split()] == succeeded
