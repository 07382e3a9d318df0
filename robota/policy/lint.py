"""Mistakes in rules. A finding is made only where it is certain, and always with its fix."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from robota.core.access import Address, Opaque, ReadPath, ShellLine, WritePath
from robota.core.decisions import Part, Verdict
from robota.core.errors import UsageError
from robota.core.mcp_names import plain, rule_glob, server_of
from robota.core.modes import MODES
from robota.permissions.path_patterns import WILD, PathPattern, fold
from robota.permissions.propose import is_too_broad
from robota.permissions.rules import READONLY, Kind, Rule, is_malformed, parse_rule
from robota.permissions.shell_patterns import QUOTED, modern
from robota.permissions.tool_patterns import matcher
from robota.permissions.wildcard import Wildcard
from robota.policy.check import Judge
from robota.settings.resolved import Permissions, RuleText, Settings
from robota.shell.wrappers import is_wrapper
from robota.system.text import nearest
from robota.tools.toolbox import built_in

Level = Literal["error", "warning"]
Fault = tuple[str, str]  # the problem and its fix

_OTHER_AGENTS_TOOLS = {"WebSearch"}  # real names that look like a misspelling of one of robota's
_PLACEHOLDER = re.compile(r"(\$\{?\w+\}?|\{\{?\w+\}\}?|<\w+>|%\w+%)(?=/|$)")
_NARROWS_NOTHING = re.compile(r"run|exec|x|dlx|(--)?eval|-[cefmprR]+")  # as in `uv run`, `node -e`, `rm -rf`
# A wrapper's wildcard does not cover the command that it wraps, but these also act on their own.
_ACTING_WRAPPERS = {"bash", "sh", "zsh", "dash", "ksh", "fish", "find"}
_CHANGE_EACH_OPERAND = {"rm", "rmdir", "unlink", "shred", "truncate", "mv", "cp", "chmod", "chown"}
_HARMLESS_BUILT_INS = {"cd", "pushd", "printf", "read", "set"}


@dataclass(frozen=True, slots=True)
class Finding:
    level: Level  # an error is malformed, or a restriction that does not restrict
    subject: str
    source: str
    problem: str
    fix: str


def lint(settings: Settings) -> list[Finding]:
    findings: list[Finding] = []
    rules: list[Rule] = []
    for text, kind in _written(settings):
        try:
            rules.append(parse_rule(text, kind, built_in().kinds))
        except UsageError as error:
            fatal = kind in ("deny", "ask") and not text.from_claude_code
            effect = "robota will not start" if fatal else "the rule is skipped"
            cause = str(error).partition("is malformed: ")[2] or str(error)
            subject, problem = f"{kind} rule {text.text}", f"It is malformed, so {effect}."
            findings.append(Finding("error", subject, text.source, problem, cause[0].upper() + cause[1:]))
    rules = [rule for rule in rules if rule.source != "sandbox.exclude"]  # these grant nothing
    for rule in rules:
        unjudged = _cannot_be_judged(rule, settings.root)
        dead = (
            unjudged or _misspelt(rule) or _names_no_server_tool(rule) or _never_matches(rule, settings.root)
        )
        fault = (
            dead or _without_effect(rule, settings) or _shadowed(rule, rules, settings) or _too_broad(rule)
        )
        if fault:
            level: Level = "error" if unjudged or (dead and not rule.permits) else "warning"
            findings.append(Finding(level, f"{rule.kind} rule {rule.text}", rule.source, *fault))
    return sorted(findings, key=lambda finding: finding.level)


def without_malformed(settings: Settings) -> Settings:
    """Settings that the gate accepts, so that one broken rule does not hide what the examples would show."""

    def parses(text: str) -> bool:
        return not is_malformed(text, "deny", built_in().kinds)

    permissions = replace(
        settings.permissions,
        deny=tuple(rule for rule in settings.permissions.deny if parses(rule.text)),
        ask=tuple(rule for rule in settings.permissions.ask if parses(rule.text)),
    )
    modes = {
        name: replace(mode, deny=tuple(filter(parses, mode.deny))) for name, mode in settings.modes.items()
    }
    return replace(settings, permissions=permissions, modes=modes)


def _written(settings: Settings) -> Iterator[tuple[RuleText, Kind]]:
    permissions = settings.permissions
    yield from ((text, "deny") for text in permissions.deny)
    yield from ((text, "ask") for text in permissions.ask)
    yield from ((text, "allow") for text in permissions.allow)
    yield from ((text, "approved") for text in permissions.approved)
    yield from ((RuleText(text, "sandbox.exclude"), "allow") for text in settings.sandbox.exclude)
    for mode in settings.modes.values():
        yield from ((RuleText(text, f"mode {mode.name}"), "deny") for text in mode.deny)
        own = () if mode.name in MODES and mode.allow == MODES[mode.name].allow else mode.allow
        yield from ((RuleText(text, f"mode {mode.name}"), "allow") for text in own)


def _cannot_be_judged(rule: Rule, root: Path) -> Fault | None:
    kind = Opaque if server_of(rule.tool) else built_in().kinds.get(rule.tool)
    if kind and rule.pattern and rule.governs in (None, Address):
        try:
            matcher(rule, kind, str(root))
        except ValueError as error:
            effect = "allows nothing" if rule.permits else "holds for every call"
            return f"{rule.tool} cannot be judged by this pattern, so the rule {effect}.", str(error)
    return None


def _misspelt(rule: Rule) -> Fault | None:
    tools = built_in().kinds
    name, _, rest = rule.tool.partition(":")
    guess = None if name in _OTHER_AGENTS_TOOLS else nearest(name, tools)
    if rule.tool in tools or "*" in name or not guess or abs(len(guess) - len(name)) > 2:
        return None
    pattern = rule.pattern or (rest if rest.strip("*") else "")
    meant = f"{guess}({pattern})" if pattern else guess
    return f"It can never match: no tool is named {rule.tool}.", f"Write {meant}."


def _names_no_server_tool(rule: Rule) -> Fault | None:
    if (server := server_of(rule.tool)) is None:
        return None
    if rule.permits and "*" in server:
        return (
            "It allows nothing: a wildcard may allow only within one server.",
            "Write mcp__SERVER for each.",
        )
    if rule.tool.endswith(("__", "__.*")):
        return "It can never match: a rule's only wildcard is `*`.", f"Write {rule.tool.removesuffix('.*')}*."
    return None


def _unknown_server(server: str, settings: Settings) -> Fault | None:
    if "*" in server or plain(server) in settings.mcp_servers:
        return None
    guess = nearest(server, settings.mcp_servers)
    fix = f"Did you mean mcp__{guess}?" if guess else "Add or trust that server, or remove the rule."
    return f"It has no effect here: no MCP server named {server} is in force.", fix


def _without_effect(rule: Rule, settings: Settings) -> Fault | None:
    """Such rules are usual in a file that is shared with another agent, so they are no error."""
    if (server := server_of(rule.tool)) is not None:
        return _unknown_server(server, settings)
    if rule.tool == "Grep" and not rule.permits and re.match(r"\.\w|\*\.|.*/\*", rule.pattern or ""):
        return "It matches the text that is searched for, not files.", f"Write Read({rule.pattern})."
    tools = built_in().kinds
    names_tools = not rule.permits and rule.pattern is None and any(map(Wildcard(rule.tool).matches, tools))
    if rule.tool in tools or names_tools or (rule.pattern and rule.governs in tools.values()):
        return None
    fix = f"Write {rule.text.replace('MultiEdit', 'Edit', 1)}." if rule.tool == "MultiEdit" else "Remove it."
    return f"It can never match: robota has no tool named {rule.tool}.", fix


def _never_matches(rule: Rule, root: Path) -> Fault | None:
    if rule.pattern is None:
        return None
    if rule.names_paths:
        return _dead_path(rule, rule.pattern, rule.root or root)
    if rule.governs is not ShellLine:
        return None
    if rule.pattern.startswith("command:") and rule.pattern != "command:*":
        fix = f"Write Bash({rule.pattern.removeprefix('command:').strip()})."
        return "It can never match: the pattern is the command itself, with no label.", fix
    if re.match(r"[\w-]+:\* +\S", rule.pattern):
        fix = f"Write Bash({rule.pattern.replace(':*', ' *', 1)})."
        return "It can never match: `:*` stands for arguments only at the end.", fix
    operator = re.search(r"[|&;<>]+", QUOTED.sub("", rule.pattern))
    if rule.permits and operator and not _shell(rule.pattern).exact:
        return (
            f"It can never match a line with `{operator[0]}`: a wildcard covers one command, no more.",
            "Give each command its own rule, and a file that is redirected into an Edit rule.",
        )
    return None


def _dead_path(rule: Rule, pattern: str, root: Path) -> Fault | None:
    def write(*patterns: str) -> str:
        return f"Write {' and '.join(f'{rule.tool}({each})' for each in patterns)}."

    if os.path.lexists(root / re.split(r"/\*", pattern)[0].lstrip("/")):
        return None  # however odd its name, it is there
    if found := _PLACEHOLDER.match(pattern):
        start = "~" if re.search("(?i)home|userprofile", found[1]) else ""
        problem = f"{found[1]} is not filled in, so it matches only a directory of that very name."
        return problem, write(
            start + (pattern[found.end() :] or "/**")
        ) + " `/` is the project, `~/` your home."
    if found := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
        choices = (pattern.replace(found[0], choice.strip(), 1) for choice in found[1].split(","))
        return "Braces are not expanded, so it matches only a name that holds them.", write(*choices)
    if pattern.endswith(":*"):
        return "`:*` belongs to Bash rules. In a path it matches only a colon.", write(pattern[:-2] or "**")
    if "/" not in pattern and re.search(r"\w\\[\w.]|\w\\\*\*", pattern):
        return "A backslash does not part directories.", write(pattern.replace("\\", "/"))
    top = re.match(r"/([^/*?\[]+)", pattern)
    absolute = top and (top[1] in ("Users", "home") or os.path.isdir(f"/{top[1]}"))
    if rule.permits and top and absolute and not os.path.lexists(root / top[1]):
        return f"A single / starts at the project root, so it names {root}{pattern}.", write(f"/{pattern}")
    return None


def _shadowed(rule: Rule, rules: Sequence[Rule], settings: Settings) -> Fault | None:
    for other in rules:
        everywhere = not other.source.startswith("mode ") or other.source == rule.source
        if everywhere and other.verdict > rule.verdict and _stops_all(other, rule, settings):
            return _overruled(f"the {other.describe()} covers all that it does")
    if not (rule.permits and rule.governs is ShellLine and rule.pattern and rule.pattern != READONLY):
        return None
    if _shell(rule.pattern).exact and any(
        other.governs is ShellLine and not other.permits for other in rules
    ):
        restricting = [other for other in rules if not other.permits and not other.source.startswith("mode ")]
        for part in _judged(rule.pattern, restricting, settings):
            if part.verdict and part.cause.startswith("matches "):
                return _overruled(f"`{part.subject}` {part.cause}")
    for other in rules:
        alike = (other.tool, other.kind, other.source) == (rule.tool, rule.kind, rule.source)
        if alike and _includes(other, rule) and not _includes(rule, other) and not _too_broad(other):
            parts = _judged(_normal(rule.pattern).replace("*", "x"), [other], settings)
            if all(part.verdict is Verdict.ALLOW for part in parts):
                return f"It is shadowed: {other.text} already allows all that it does.", "Remove it."
    return None


def _overruled(cause: str) -> Fault:
    return (
        f"It is shadowed: {cause}. Deny comes before ask, and ask before allow, however narrow the rule.",
        "Remove it, or narrow the other rule.",
    )


def _stops_all(other: Rule, rule: Rule, settings: Settings) -> bool:
    if server_of(rule.tool):
        return other.names(rule_glob(rule.tool).replace("*", "\0"))  # only a wildcard matches that
    if other.pattern is None:  # Edit(path) also governs Write, so a bare Edit does not cover all of it
        return Wildcard(other.tool).matches(rule.tool) and not (rule.pattern and rule.governs is WritePath)
    if rule.pattern is None:
        return False
    if not rule.names_paths:
        return other.tool == rule.tool and _includes(other, rule)
    if not other.names_paths or (rule.governs is ReadPath and other.governs is not ReadPath):
        return False
    if (other.pattern, other.root) == (rule.pattern, rule.root):
        return True
    wide = PathPattern(other.pattern, str(other.root or settings.root), (), restricts=True)
    narrow = PathPattern(rule.pattern, str(rule.root or settings.root), (), restricts=not rule.permits)
    if not narrow.floats:
        return all(wide.matches(fold(base), bool(narrow.glob)) for base in narrow.bases)
    name = os.path.join(settings.root, narrow.glob.removeprefix("**/"))
    any_depth = wide.floats and "/" not in wide.glob.removeprefix("**/")
    return any_depth and not WILD.search(name) and wide.matches(fold(name))


def _includes(wide: Rule, narrow: Rule) -> bool:
    """Whether the text of one pattern shows that it matches whatever the other does."""
    if not wide.pattern or not narrow.pattern or narrow.pattern == READONLY:
        return False
    if "**" in wide.pattern or "\\*" in wide.pattern:
        return wide.pattern == narrow.pattern
    # The narrow pattern is matched as text: its stars can only be covered by the wide one's wildcards.
    text, pattern = _normal(narrow.pattern), _shell(wide.pattern)
    return pattern.matches(text) and pattern.matches(text.removesuffix(" *"))


def _judged(command: str, rules: Sequence[Rule], settings: Settings) -> tuple[Part, ...]:
    """By these rules alone."""

    def texts(*kinds: Kind) -> tuple[RuleText, ...]:
        return tuple(RuleText(r.text, r.source) for r in rules if r.kind in kinds and r.governs is ShellLine)

    permissions = Permissions(allow=texts("allow", "approved"), ask=texts("ask"), deny=texts("deny"))
    gate = Judge(Settings(settings.root, settings.root, permissions=permissions)).gate
    return gate.judge("Bash", ShellLine(command, str(settings.root)), MODES["default"]).decision.parts


def _too_broad(rule: Rule) -> Fault | None:
    if not rule.permits:
        return None
    if rule.names_paths and re.fullmatch(r"(//|~/?)(\*\*(/\*)?)?", rule.pattern or ""):
        return "It reaches far beyond the project, to your keys too.", "Name the directory that is needed."
    if rule.governs is not ShellLine:
        return None
    name_them = "Name the commands that you mean"
    if rule.pattern is None:
        return "It allows any program, and a script can do what a deny rule forbids.", f"{name_them}."
    pattern = _shell(rule.pattern)
    start = pattern.pieces[0]
    if pattern.exact:
        return None
    if not start:
        return "It starts with a wildcard, so it allows any program.", "Start it with the program's name."
    program, *rest = start.split()
    if _is_open_ended(program, rest):
        return (
            f"`{start.strip()}` with any arguments can run any code, or do lasting damage.",
            f"{name_them}, with the subcommand, script or file that each may use.",
        )
    if re.fullmatch(r"[\w-]*\w", start):
        fix = f"Write Bash({start} *)." if pattern.pieces == [start, ""] else "Spell the first word out."
        return f"It allows every program whose name starts with {start}.", fix
    return _takes_more_operands(pattern) if program in _CHANGE_EACH_OPERAND else None


def _takes_more_operands(pattern: Wildcard) -> Fault:
    example = "a src ".join(pattern.pieces).strip()
    return (
        f"A wildcard stands for any text, spaces too, so it also allows `{example}`.",
        "Write each command out in full, with no wildcard.",
    )


def _is_open_ended(program: str, rest: Sequence[str]) -> bool:
    """Stricter than `is_too_broad`: `git push *` or `python build.py *` allow just what they seem to."""
    if program in _HARMLESS_BUILT_INS or (is_wrapper(program) and program not in _ACTING_WRAPPERS):
        return False
    if "=" in program or not all(map(_NARROWS_NOTHING.fullmatch, rest)):
        return False
    if rest == ["run"] and not is_too_broad([program, "run", "python"]):
        return False  # it takes the name of a project's script, not a program
    return is_too_broad([program, *rest])


def _normal(pattern: str) -> str:
    return " ".join(modern(pattern).split())


@cache
def _shell(pattern: str) -> Wildcard:
    return Wildcard(_normal(pattern))
