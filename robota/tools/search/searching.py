"""The steps of a search: list names in parallel, put them in order, judge them, then read the first few."""

import asyncio
import json
import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from robota.core.errors import ToolError
from robota.core.messages import ToolResult
from robota.execution.process.capture import Take
from robota.execution.process.workers import python_argv, run_worker
from robota.system.countdown import Countdown
from robota.system.encoding import shown
from robota.system.programs import find_program
from robota.system.text import strip_controls, whole_words
from robota.tools.search import ripgrep
from robota.tools.search.report import Report
from robota.tools.search.scan import Query, is_binary, is_in_code_page
from robota.tools.search.worker import BAD_PATTERN

TIMEOUT_SECONDS = 30.0
MAX_LINE = 500
_MAX_LISTING_BYTES = 32_000_000
_RIPGREP_BATCH = 200  # names on one command line
_PYTHON_BATCH = 4_000
_JUDGED_AT_ONCE = 500
_UNREAD = re.compile(r"^(?:rg: )?\./(.*?): [^\n]*\(os error \d+\)$", re.MULTILINE)
_ROW = re.compile(rb"\./([^\0]*)\0(\d+)([:-]?)([^\n]*)\n")


class _Command(NamedTuple):
    argv: list[str]
    stdin: bytes = b""


class _RefusedError(ToolError):
    """The child process failed, usually because it rejected the pattern."""


class Search:
    def __init__(self, report: Report) -> None:
        self.report, self.scope = report, report.scope
        self.ripgrep = find_program("rg", self.scope.workspace.environment)
        self.time = Countdown(TIMEOUT_SECONDS)

    async def glob(self, named: str | None) -> ToolResult:
        """`named` is a file that the pattern spells out, and so is listed even if it is ignored."""
        try:
            names = await self._names(None)
        except _RefusedError:
            self.ripgrep = None
            names = await self._names(None)
        if named and named not in names:
            names = sorted([*names, named])
        selected = self.scope.filter.select(names)
        while not self.report.full and await asyncio.to_thread(self._add_names, selected):
            pass
        survey = None if self.report.results else await asyncio.to_thread(self.scope.survey, judging=False)
        return self.report.result("No files match.", survey)

    def _add_names(self, names: Iterator[str]) -> bool:
        batch = list(islice(names, _JUDGED_AT_ONCE))
        for name in batch:
            if not self.scope.allows(name):
                self.report.withheld = True
            elif not self.report.add(self.scope.label(name)):
                break
        return bool(batch)

    async def grep(self, query: Query, *, numbered: bool) -> ToolResult:
        # The note on withheld files depends on names alone. If it depended on a match, repeated searches
        # could reveal the text of a denied file.
        judging = self.scope.workspace.restricts_reading()
        surveying = asyncio.ensure_future(asyncio.to_thread(self.scope.survey, judging=judging))
        if query.multiline:  # in Python, so that \n also matches CRLF
            self.ripgrep = None
        try:
            await self._grep(query, numbered)
        except _RefusedError:
            if not self.ripgrep or self.report.results:
                raise
            self.ripgrep = None
            await self._grep(query, numbered)
        survey = await surveying
        self.report.withheld = survey.denied
        if judging and not survey.denied and not survey.complete:
            self.report.note("Files that permission rules deny, if any, were withheld.")
        if not self.report.results and re.search(r"\\n|\n", query.pattern) and not query.multiline:
            self.report.note("Each line is matched alone.", "To match across lines, pass multiline=true.")
        return self.report.result("No matches.", survey)

    async def _grep(self, query: Query, numbered: bool) -> None:
        file, report = self.scope.file, self.report
        if file and is_binary(str(self.scope.directory / file)):
            raise ToolError(f"{self.scope.label(file)} is a binary file.", "Search it through Bash.")
        names = iter([file]) if file else self.scope.filter.select(await self._names(query))
        rows = _Rows(report, query, numbered)
        while not report.full:
            size = min(_RIPGREP_BATCH, report.wanted) if self.ripgrep else _PYTHON_BATCH
            batch = await self._searchable(names, size)
            paths = (f"{self.scope.tree.base}/{name}" for name in batch)
            if not self.ripgrep or await asyncio.to_thread(any, map(is_in_code_page, paths)):
                await self._run(_worker(query=query, names=batch), rows.take)
            elif batch:
                await self._run(_Command(ripgrep.scanning(self.ripgrep, query, batch)), rows.take)
            if len(batch) < size:
                break
            if self.time.left <= 0:
                report.stopped = report.stopped or _timed_out()
                break

    async def _searchable(self, names: Iterator[str], size: int) -> list[str]:
        """The next files to scan. Denied ones are left out: even a scan's duration reveals their text."""

        def judge(wanted: int) -> list[str] | None:
            some = list(islice(names, min(wanted, _JUDGED_AT_ONCE)))
            allowed = (name for name in some if self.scope.allows(name))
            if self.ripgrep:
                allowed = (name for name in allowed if not is_binary(f"{self.scope.tree.base}/{name}"))
            return list(allowed) if some else None

        batch: list[str] = []
        while len(batch) < size and (more := await asyncio.to_thread(judge, size - len(batch))) is not None:
            batch += more
        return batch

    async def _names(self, query: Query | None) -> list[str]:
        tree, listing = self.scope.tree, bytearray(b"\0")

        def take(chunk: bytes) -> bool:
            listing.extend(chunk)
            if len(listing) > _MAX_LISTING_BYTES:
                self.report.stopped = "met too many files"
            return len(listing) <= _MAX_LISTING_BYTES

        command = _worker(tree=tree)
        if self.ripgrep:
            command = _Command(ripgrep.listing(self.ripgrep, tree, self.scope.filter.globs, query))
        # Some time is kept back, to show what was found before it ran out.
        await self._run(command, take, reserve=TIMEOUT_SECONDS / 6)
        whole_names = bytes(listing[: listing.rindex(0)])
        return await asyncio.to_thread(_sorted_names, whole_names)

    async def _run(self, command: _Command, take: Take, reserve: float = 0) -> None:
        directory, limit = Path(self.scope.tree.base), self.time.running(reserve)
        ending = await run_worker(command.argv, directory, command.stdin, limit, take)
        status, stderr = ending.exit_code, os.fsdecode(ending.stderr)
        cause = strip_controls(stderr.strip().rpartition("\n")[2][:300])
        if status == BAD_PATTERN:
            raise _RefusedError(
                f"The pattern is not a valid regex: {cause}.", "Escape literal ( [ * + with \\."
            )
        unread = _UNREAD.findall(stderr)
        found_nothing = status == 1 and not stderr
        if status and not (found_nothing or (status == 2 and unread)):
            cause = cause or f"exit status {status}"
            raise _RefusedError(f"The search failed: {cause}.", "Try a narrower one, or search through Bash.")
        self.report.unread.update(unread)
        if ending.timed_out:
            self.report.stopped = _timed_out()


def _worker(**request: object) -> _Command:
    """Asked to list a `tree`, or to scan `names` for a `query`."""
    stdin = json.dumps(request, default=asdict).encode()
    return _Command(
        python_argv("robota.tools.search.worker", ("regex", "pathspec", "platformdirs", "chardet")), stdin
    )


def _sorted_names(listing: bytes) -> list[str]:
    names = os.fsdecode(listing).split("\0./")[1:]
    return sorted(name for name in names if ".git" not in name or ".git" not in name.split("/"))


def _timed_out() -> str:
    return f"timed out (the limit is {TIMEOUT_SECONDS:g} s)"


class _Rows:
    """Turns what a child prints into rows of the report."""

    def __init__(self, report: Report, query: Query, numbered: bool) -> None:
        self.report, self.query, self.numbered = report, query, numbered
        self.unparsed = b""
        self.leading = deque[str](maxlen=query.before)  # context that awaits its match
        self.last_match = self.last_shown = (b"", 0)

    def take(self, chunk: bytes) -> bool:
        data, position = self.unparsed + chunk, 0
        while not self.report.full and (row := _ROW.match(data, position)):
            position = row.end()
            self._add(row[1], int(row[2]), row[3].decode(), row[4])
        self.unparsed = data[position:]
        return not self.report.full

    def _add(self, name: bytes, number: int, mark: str, line: bytes) -> None:
        label = self.report.scope.label(os.fsdecode(name))
        if self.query.mode != "content":
            self.report.add(f"{label}:{number}" if self.query.mode == "count" else label)
            return
        text = shown(line.decode(errors="replace").removesuffix("\r"))
        if len(text) > MAX_LINE:
            text = f"{whole_words(text, 0, MAX_LINE)} [… line cut]"
        row = f"{label}{mark}{number}{mark}{text}" if self.numbered else f"{label}{mark}{text}"
        if mark == ":":
            if text or not self.query.only_matching:
                self._add_match(name, number, row)
        elif self.last_shown == (name, number - 1) and number <= self.last_match[1] + self.query.after:
            if self.report.extend(row):
                self.last_shown = name, number
        else:
            self.leading.append(row)

    def _add_match(self, name: bytes, number: int, row: str) -> None:
        unshown = self.last_shown[1] + 1 if self.last_shown[0] == name else 1
        wanted = min(self.query.before, number - unshown)
        rows = list(self.leading)[-wanted:] if wanted > 0 else []
        apart = self.last_shown != (name, number - len(rows) - 1)
        if (self.query.before or self.query.after) and self.report.rows and apart:
            rows.insert(0, "--")
        self.leading.clear()
        if not self.report.rows and len("".join(rows).encode()) > self.report.room // 2:
            rows = rows[-5:]  # or no page could ever hold this match
            self.report.note("Some context was cut.", "Use Read to see it.")
        if self.report.add(*rows, row) and self.report.rows:
            self.last_match = self.last_shown = name, number
