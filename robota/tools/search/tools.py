"""The Glob and Grep tools: their arguments, and what those ask for. The searching loads when it is used."""

import asyncio
import os
import re
from typing import TYPE_CHECKING, Literal

from pydantic import AliasChoices, Field
from pydantic.json_schema import SkipJsonSchema

from robota.core import access
from robota.core.errors import ToolError
from robota.core.messages import ToolResult
from robota.tools.arguments import ToolArgs
from robota.tools.base import MAX_RESULT_BYTES, CallContext, Tool, Workspace

if TYPE_CHECKING:
    from robota.tools.search.scan import Query

_LEADING_DIRECTORIES = re.compile(r"[^*?\[{\\]*/")
_GLOB_IN_LIST = re.compile(r"(?:\\.|\{[^}]*\}|\[[^\]]*\]|[^\s,])+")
_EXTENSIONS = {
    "c": "c h",
    "cpp": "cpp cc cxx hpp hh hxx h inl",
    "cs csharp": "cs",
    "css": "css scss",
    "go": "go",
    "html": "html htm",
    "java": "java",
    "js javascript": "js jsx mjs cjs vue",
    "json": "json",
    "kotlin": "kt kts",
    "md markdown": "md markdown mdx",
    "php": "php",
    "py python": "py pyi",
    "ruby rb": "rb gemspec rake",
    "rust rs": "rs",
    "sh": "sh bash zsh",
    "sql": "sql",
    "swift": "swift",
    "toml": "toml",
    "ts typescript": "ts tsx mts cts",
    "txt": "txt",
    "xml": "xml",
    "yaml": "yaml yml",
}


class SearchArgs(ToolArgs):
    pattern: str = Field(min_length=1, max_length=20_000)
    path: str = Field(".", max_length=4096)
    limit: int = Field(200, ge=0, validation_alias=AliasChoices("limit", "head_limit", "headLimit"))
    offset: SkipJsonSchema[int] = Field(0, ge=0)

    @property
    def most(self) -> int:
        """0 asks for as many as fit."""
        return self.limit or MAX_RESULT_BYTES


class GlobArgs(SearchArgs):
    pattern: str = Field(min_length=1, max_length=4096)


class GrepArgs(SearchArgs):
    glob: str = Field("", max_length=4096, description="Only these files, such as *.{ts,tsx} or !tests.")
    ignore_case: bool = Field(False, validation_alias=AliasChoices("ignoreCase", "ignore_case", "-i"))
    context_lines: int = Field(
        0, ge=0, le=1000, validation_alias=AliasChoices("contextLines", "context_lines", "context", "-C")
    )
    output_mode: Literal["content", "files_with_matches", "count"] = "content"
    multiline: bool = False
    # What Claude Code taught the models. They are honoured, but cost no tokens in the schema.
    before: SkipJsonSchema[int | None] = Field(
        None, ge=0, le=1000, validation_alias=AliasChoices("before", "-B")
    )
    after: SkipJsonSchema[int | None] = Field(
        None, ge=0, le=1000, validation_alias=AliasChoices("after", "-A")
    )
    numbered: SkipJsonSchema[bool] = Field(True, validation_alias=AliasChoices("numbered", "-n"))
    only_matching: SkipJsonSchema[bool] = Field(False, validation_alias=AliasChoices("onlyMatching", "-o"))
    type: SkipJsonSchema[str] = Field("", max_length=100)


async def glob(args: GlobArgs, call: CallContext) -> ToolResult:
    from robota.tools.search.report import Report
    from robota.tools.search.scope import name_filter, open_scope
    from robota.tools.search.searching import Search

    match = None if args.pattern.startswith("!") else _LEADING_DIRECTORIES.match(args.pattern)
    leading = match[0] if match else ""
    rest = args.pattern.removeprefix(leading) or "**"
    names = name_filter([rest], anchored=bool(leading))
    start = call.workspace.resolve(args.path)
    directory = call.workspace.resolve(os.path.join(start, os.path.expanduser(leading)))
    if leading and os.path.isdir(start) and not os.path.isdir(directory):
        return ToolResult(f"No files match: there is no directory {leading!r}.", summary="nothing found")
    scope = await asyncio.to_thread(open_scope, directory, names, call.workspace)
    if scope.file:
        raise ToolError(f"{scope.label(scope.file)} is a file.", "Give a directory as path.")
    named = rest if "/" not in rest and rest != ".git" and os.path.isfile(directory / rest) else None
    return await Search(Report(scope, args.offset, args.most, call.room)).glob(named)


async def grep(args: GrepArgs, call: CallContext) -> ToolResult:
    from robota.tools.search.report import Report
    from robota.tools.search.scope import name_filter, open_scope
    from robota.tools.search.searching import Search

    query = _query(args)
    path = call.workspace.resolve(args.path)
    globs = _GLOB_IN_LIST.findall(args.glob)
    # Models write a glob from the working directory about as often as from `path`.
    prefixes = (f"{path}/", f"{os.path.relpath(path, call.workspace.cwd)}/")
    for glob, prefix in [(glob, prefix) for glob in globs for prefix in prefixes]:
        if glob.lstrip("!").startswith(prefix):
            globs.append(glob.replace(prefix, "./", 1))
    globs = [glob for glob in globs if not glob.lstrip("!").startswith(prefixes[0])]
    names = name_filter(globs, kinds=_kinds(args.type))
    scope = await asyncio.to_thread(open_scope, path, names, call.workspace)
    report = Report(scope, args.offset, args.most, call.room)
    if scope.file and not any(names.select([scope.file])):
        report.note("The file filter does not apply, since path names a file.")
    if args.output_mode != "content" and (
        args.context_lines or args.before or args.after or args.only_matching
    ):
        report.note("Context lines and -o apply only when outputMode is content.")
    return await Search(report).grep(query, numbered=args.numbered)


def _query(args: GrepArgs) -> "Query":
    from robota.tools.search.scan import Query

    before, after = (args.context_lines if lines is None else lines for lines in (args.before, args.after))
    if args.only_matching and (before or after or args.multiline):
        raise ToolError("-o cannot be combined with context lines or multiline.", "Leave one of them out.")
    return Query(
        args.pattern, args.output_mode, args.ignore_case, before, after, args.multiline, args.only_matching
    )


def _kinds(name: str) -> list[str]:
    for names, extensions in _EXTENSIONS.items():
        if name in names.split():
            return [f"*.{extension}" for extension in extensions.split()]
    if name:
        raise ToolError(f"The type {name!r} is unknown.", f"Use glob instead, such as {f'*.{name}'!r}.")
    return []


def _glob_access(args: GlobArgs, workspace: Workspace) -> access.Search:
    from robota.shell.expand import expand_braces
    from robota.shell.syntax import Word

    start = str(workspace.resolve(args.path))
    reached = [_reach(start, word.shape) for word in expand_braces(Word("", args.pattern))]
    paths = reached if args.path == "." and reached else [start, *reached]
    return access.Search(tuple(dict.fromkeys(paths)), args.pattern)


def _reach(start: str, pattern: str) -> str:
    """The directory that a pattern searches: its literal start, less any `..` after a wildcard."""
    segments = os.path.expanduser(pattern).split("/")
    literal = next((i for i, s in enumerate(segments) if re.search(r"[*?\[{]", s)), len(segments))
    head = "/".join(segments[:literal]) or ("/" if pattern.startswith("/") else "")
    return os.path.normpath(os.path.join(start, head, *(s for s in segments[literal:] if s == "..")))


GLOB = Tool(
    name="Glob",
    description=(
        "List files by glob, such as src/**/*.{ts,tsx}, sorted by path. A glob with no slash matches at any "
        "depth. Dotfiles are included; ignored files only if you name their directory."
    ),
    arguments=GlobArgs,
    run=glob,
    touches=access.Search,
    access=_glob_access,
    subject="pattern",
    place="path",
)
GREP = Tool(
    name="Grep",
    description=(
        "Search file contents by regex (ripgrep syntax) in a directory or file. Gives path:line:text, 200 "
        "matches by default. Skips binaries, and ignored files unless path names them."
    ),
    arguments=GrepArgs,
    run=grep,
    touches=access.Search,
    access=lambda args, workspace: access.Search((str(workspace.resolve(args.path)),), args.pattern),
    subject="pattern",
    place="path",
)
