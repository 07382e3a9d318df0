"""What Grep matches and shows. Each test holds ripgrep and the Python path to the same answer."""

import codecs
import json

from robota.tools.base import MAX_RESULT_BYTES
from robota.tools.search.tools import GLOB, GREP
from tests.support import write


async def test_text_is_found_however_it_was_saved_and_binaries_are_skipped(project, rows):
    text = "café\nx\n"
    files = {
        "bom": codecs.BOM_UTF8 + text.encode(),
        "crlf": text.replace("\n", "\r\n").encode(),
        "unended": "café".encode(),
        "utf16be": codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        "utf16le": codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    }
    for name, data in {**files, "binary": text.encode() + b"\0"}.items():
        write(project / name, data)
    assert await rows("Grep", "^café$") == [f"{name}:1:café" for name in files]
    assert await rows("Grep", r"é\r$", outputMode="files_with_matches") == ["crlf", "utf16le"]


async def test_stray_bytes_do_not_hide_a_match(project, rows):
    write(project / "latin", b"caf\xe9 needle\n")
    write(project / "log", b"line\n" * 20_000 + b"\0\n\x1b[1mneedle\n")
    assert await rows("Grep", "needle") == ["latin:1:café needle", "log:20002:␛[1mneedle"]


async def test_a_file_in_a_code_page_is_searched_as_read_shows_it(project, rows):
    write(project / "menu", "un café crème\nun thé\n".encode("cp1252"))
    write(project / "other", "déjà vu\n".encode("cp1252"))
    write(project / "unicode", "café\n")
    assert await rows("Grep", "café") == ["menu:1:un café crème", "unicode:1:café"]
    assert await rows("Grep", "CAFÉ", outputMode="count", **{"-i": True}) == ["menu:1", "unicode:1"]


async def test_patterns_follow_ripgrep_and_may_look_around(project, rows):
    lines = ["abc", "Émile", "42", "αβγ", 'f"{e}"', "a.b", "-x"]
    write(project / "a", "\n".join(lines))
    for pattern, found in {
        "^[[:alpha:]]+$": ["abc"],
        "^[[:digit:][:punct:]]+$": ["42"],
        r"\p{Greek}": ["αβγ"],
        r"^\p{Lu}\pL": ["Émile"],
        r"\x{3b1}": ["αβγ"],
        "^[a-z&&[^a]]": ['f"{e}"'],
        "(?i)éMILE": ["Émile"],
        '"{e}': ['f"{e}"'],
        r"\d{2}": ["42"],
        r"(?<=a)\.(?!c)": ["a.b"],
        "-x": ["-x"],
    }.items():
        assert [row.split(":", 2)[2] for row in await rows("Grep", pattern)] == found, pattern


async def test_claude_codes_spellings_are_honoured(project, rows):
    write(project / "a.py", "one\nHit\ntwo\nthree\nfour\nhit hit\nfive\n")
    write(project / "b.js", "zero\nhit\n")
    for arguments, found in [
        ({"-i": True, "output_mode": "count"}, ["a.py:2", "b.js:1"]),
        ({"-n": False, "type": "js"}, ["b.js:hit"]),
        ({"-A": 1, "head_limit": 1}, ["a.py:6:hit hit", "a.py-7-five"]),
        ({"-B": 1, "offset": 1}, ["b.js-1-zero", "b.js:2:hit"]),
        ({"-C": 1, "-B": 0}, ["a.py:6:hit hit", "a.py-7-five", "--", "b.js:2:hit"]),
        ({"-o": True, "head_limit": 0}, ["a.py:6:hit", "a.py:6:hit", "b.js:2:hit"]),
    ]:
        assert await rows("Grep", "hit", **arguments) == found, arguments


async def test_context_is_shown_once_and_gaps_are_marked(project, rows):
    write(project / "a", "x\n2\nx\n4\n5\n6\n7\nx\n")
    assert await rows("Grep", "x", context=1) == ["a:1:x", "a-2-2", "a:3:x", "a-4-4", "--", "a-7-7", "a:8:x"]


async def test_multiline_matches_across_either_line_ending(project, rows, search):
    write(project / "a", "zero\r\none\r\ntwo\r\nthree\r\n")
    assert await rows("Grep", r"one\ntwo", multiline=True) == ["a:2:one", "a:3:two"]
    assert "multiline=true" in (await search("Grep", r"one\ntwo")).text


async def test_a_flood_is_cut_and_says_how_to_go_on(project, search):
    write(project / "bundle.js", "needle" + "é" * 2_000_000)
    write(project / "log", f"needle {'x' * 300}\n" * 50_000)
    text = (await search("Grep", "needle", limit=100_000)).text
    first, *_, last, note = text.split("\n")
    assert len(text.encode()) <= MAX_RESULT_BYTES
    assert first == f"bundle.js:1:needle{'é' * 494} [… line cut]"
    assert note == f"[There are more. Narrow the search, or go on with offset={int(last.split(':')[1]) + 1}.]"


async def test_pages_join_up_in_path_order(project, rows):
    names = [f"d{number % 7}/f{number}" for number in range(450)]
    for name in names:
        write(project / name, "needle")
    for call in (("Glob", "f*"), ("Grep", "needle")):
        pages = [await rows(*call, offset=offset) for offset in (0, 200, 400)]
        assert [row.split(":")[0] for page in pages for row in page] == sorted(names)


async def test_a_glob_with_many_stars_finishes(project, rows):
    write(project / ("a/" * 40 + "a" * 200), "")
    assert await rows("Glob", "*a" * 40 + "*b") == []
    assert await rows("Glob", "**/a/" * 20 + "b") == []


def test_the_schemas_stay_small():
    assert len(json.dumps([GLOB.schema(), GREP.schema()])) < 1_400
