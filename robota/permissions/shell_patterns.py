"""Shell patterns: matched to the letter where they allow, and by meaning where they deny or ask."""

import itertools
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from robota.permissions.rules import READONLY, Rule
from robota.permissions.wildcard import Wildcard
from robota.shell.lines import Command
from robota.shell.syntax import Word, program_name
from robota.shell.wrappers import split_git

QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\\.""")
_SPACE = "\0"  # a space inside a word, which must not pass for the gap between two

# Spellings of the flags that people deny. The first of each group stands for it.
_SYNONYMS = {
    "rm": ["-r -R --recursive", "-f --force", "-d --dir"],
    "cp": ["-r -R --recursive", "-f --force"],
    "mv": ["-f --force"],
    "chmod": ["-R --recursive"],
    "chown": ["-R --recursive"],
    "sed": ["-i --in-place"],
    "curl": ["-X --request", "-d --data", "-k --insecure", "-o --output", "-T --upload-file"],
    "npm": ["-g --global", "-f --force"],
    "docker": ["-v --volumes", "-a --all", "-f --force"],
    "git push": ["-f --force", "-d --delete"],
    "git clean": ["-f --force"],
    "git checkout": ["-f --force"],
    "git add": ["-f --force", "-A --all"],
    "git commit": ["-n --no-verify", "-a --all", "--amend"],
    "git reset": ["--hard"],
    "git branch": ["-d --delete", "-f --force"],
    "git tag": ["-d --delete", "-f --force"],
}
# A flag that takes free text, whose letters must not pass for more flags: `-m"fine"` has no `-n`.
_TAKES_TEXT = {"git commit": re.compile(r"-[anqsv]*m"), "sed": re.compile(r"-[nEr]*e")}
_ONE_DASH_WORDS = {"find", "go", "java", "terraform", "openssl", "ffmpeg", "gcc", "xcodebuild"}


def join(texts: Sequence[str]) -> str:
    return " ".join(text.replace(" ", _SPACE) or _SPACE for text in texts)


def spell(words: Sequence[Word]) -> tuple[str, str]:
    """A command as its program receives it, and as it was written."""
    return join([word.text for word in words]), " ".join(word.raw for word in words)


def modern(pattern: str) -> str:
    """`npm:*` is the older way to write `npm *`."""
    return pattern[:-2].rstrip() + " *" if pattern.endswith(":*") else pattern


def _split(pattern: str) -> list[str]:
    return [os.path.expanduser(word) if word[:2] in ("~", "~/") else word for word in _words(pattern)]


def _words(pattern: str) -> list[str]:
    if not any(char in pattern for char in "'\"\\"):
        return pattern.split()
    try:
        return [word.replace("\0", "\\*") for word in shlex.split(pattern.replace("\\*", "\0"))]
    except ValueError:
        return pattern.split()


class Permit:
    """The pattern of an allow rule."""

    def __init__(self, pattern: str) -> None:
        pattern = modern(pattern)
        words = _split(pattern)
        self.written = Wildcard(pattern)
        self.exact = self.written.exact
        plain = re.match(r"[\w./=-]+(?= |$)", pattern)
        self.first = plain[0] if plain else ""  # its first word, by which rules are looked up
        # With an operator in it, a pattern describes a line; its words are not one command's.
        compound = re.search(r"[|&;<>\n]", QUOTED.sub("", pattern))
        self._words = self.written if compound else Wildcard(join(words))
        self.spelled = self._words.pieces[0]  # all that stands before the first wildcard

    def covers(self, words: Sequence[Word], texts: tuple[str, str], fixed: str) -> bool:
        """`texts` is from `spell`. `fixed` is the start of the command that a wildcard may not stand for."""
        received, raw = texts
        if self.exact and any(word.computed or word.globs for word in words):
            return self.written.matches(raw)
        if not self.spelled.startswith(fixed):
            return False
        return self._words.matches(received) or self.written.matches(raw)


@dataclass(frozen=True, slots=True)
class Reading:
    """A command as a denial sees it."""

    program: str
    texts: tuple[str, ...]  # its spellings as one string
    flags: frozenset[str]
    operands: tuple[str, ...]
    values: tuple[int, ...]  # which of the first operands may be the values of options
    computed_at: int | None  # the first operand that is computed


def readings(command: Command) -> list[Reading]:
    if not command.words:
        return [Reading("", (command.subject,), frozenset(), (), (), None)]
    redirects = "".join(f" {r.operator} {r.target.text}" for r in command.redirects if r.operator != "<<")
    variants = [command.words] if command.guess in (command.words, ()) else [command.words, command.guess]
    return [_reading(words, command.subject, redirects) for words in variants]


def _reading(words: Sequence[Word], subject: str, redirects: str) -> Reading:
    program = program_name(words[0].text)
    arguments = split_git(words[1:])[1] if program == "git" else words[1:]
    texts = [word.text for word in arguments]
    plain = " ".join([program, *texts])
    spellings = (plain, plain + redirects, " ".join(word.text for word in words), subject)
    flags, positions = _flags(program, texts)
    if program == "git":
        options = [word.text for word in words[1 : len(words) - len(arguments)]]
        flags |= {f"git{flag}" for flag in _flags("", options)[0]}  # `git -c` is not `git switch -c`
    before = [texts[at - 1] if at and program != "git" else "" for at in positions[:12]]
    values = tuple(i for i, text in enumerate(before) if text.startswith("-") and "=" not in text)
    computed = next(
        (i for i, at in enumerate(positions) if arguments[at].computed or arguments[at].globs), None
    )
    operands = tuple(texts[at] for at in positions)
    return Reading(program, tuple(set(spellings)), frozenset(flags), operands, values, computed)


def _is_flag(text: str) -> bool:
    return text.startswith("-") and len(text) > 1 and " " not in text.partition("=")[0]


def _text_set_apart(flag: re.Pattern[str], texts: Sequence[str]) -> Iterator[str]:
    """`-amtext` becomes `-am=text`, and the text after `-am` loses any dash that it starts with."""
    is_text = False
    for text in texts:
        found = None if is_text else flag.match(text)
        attached = text[found.end() :] if found else ""
        yield f"{found[0]}={attached}" if found and attached else text.lstrip("-") if is_text else text
        is_text = bool(found) and not attached


def _flags(program: str, texts: Sequence[str]) -> tuple[set[str], list[int]]:
    """Every flag in all its spellings, alone and as `flag=value`, and where the operands stand."""
    command = " ".join([program, *texts[:1]]) if program == "git" else program
    if command in _TAKES_TEXT:
        texts = list(_text_set_apart(_TAKES_TEXT[command], texts))
    end = texts.index("--") if "--" in texts else len(texts)
    positions = [at for at, text in enumerate(texts) if at > end or (at < end and not _is_flag(text))]
    operands = [texts[at] for at in positions]
    groups, flags = [group.split() for group in _SYNONYMS.get(command, ())], set()
    for at, text in enumerate(texts[:end]):
        if not _is_flag(text):
            continue
        name, equals, value = text.partition("=")
        pairs = [(name, value if equals else "".join(texts[at + 1 : at + 2]))]
        if not (text.startswith("--") or text[1:].isdigit() or program in _ONE_DASH_WORDS):
            pairs += [(f"-{letter}", name[i:] or pairs[0][1]) for i, letter in enumerate(name[1:20], 2)]
        for flag, value in pairs:
            abbreviates = flag.startswith("--") and len(flag) > 2
            same = [g for g in groups if flag in g or (abbreviates and g[-1].startswith(flag))]
            for spelling in {flag}.union(*same):
                flags |= {spelling, f"{spelling}={value}"}
    return flags | _implied(program, operands, flags), positions


def _implied(program: str, operands: Sequence[str], flags: set[str]) -> set[str]:
    implied: set[str] = set()
    if program == "git" and operands[:1] == ["push"]:
        implied |= {"-f", "--force"} if any(operand.startswith("+") for operand in operands) else set()
        implied |= {"-d", "--delete"} if any(operand.startswith(":") for operand in operands) else set()
    if program == "git" and operands[:1] == ["branch"] and ("-D" in flags or {"-d", "-f"} <= flags):
        implied |= {"-D", "-d", "--delete", "-f", "--force"}
    return implied


def _tidy(operand: str) -> str:
    """`./dist/` is `dist`."""
    return (operand.rstrip("/") or operand).removeprefix("./")


class _Form:
    """Flags that must all be there, in any order, and a pattern for the operands."""

    def __init__(self, program: str, words: Sequence[str], paired: bool) -> None:
        """With `paired`, a word after a flag is that flag's value, as in `curl -X POST`."""
        flags: list[str] = []
        operands: list[str] = []
        for before, word in zip(["", *words], words, strict=False):
            if _is_flag(word) and word != "--":
                short = re.fullmatch(r"-([A-Za-z]{1,4})\*?", word) if program not in _ONE_DASH_WORDS else None
                scope = "git" if program == "git" and not operands else ""
                flags += [f"{scope}-{letter}" for letter in short[1]] if short else [scope + word]
            elif paired and flags and _is_flag(before) and "=" not in before and word != "*":
                flags[-1] += f"={word}"
            elif word != "--" and (word != "*" or operands[-1:] != ["*"]):
                operands.append(word if "*" in word else _tidy(word))
        if words and words[-1].endswith("*") and not "".join(operands[-1:]).endswith("*"):
            operands.append("*")
        self.flags = [Wildcard(flag) for flag in flags]
        self.operands = Wildcard(" ".join(["", *operands]))
        self.subcommands = [*itertools.takewhile(re.compile(r"[a-z][\w:-]*").fullmatch, operands)]
        self.takes_any_flags = bool(flags) or not self.operands.exact
        self.needs_dashes = not flags and list(words[-2:]) == ["--", "*"]  # as in `git checkout -- *`

    def matches(self, reading: Reading) -> bool:
        if not self._has_flags(reading):
            return False
        choices = [reading.operands, *self._less_option_values(reading)]
        if reading.program == "rm":  # each operand is removed, whatever stands beside it
            choices += [(operand,) for operand in reading.operands]
        choices += [tuple(map(_tidy, operands)) for operands in choices]
        return any(self.operands.matches(" ".join(["", *operands])) for operands in choices)

    def _less_option_values(self, reading: Reading) -> list[tuple[str, ...]]:
        """Options may stand before any subcommand, as in `docker compose -f FILE down`."""
        operands, starts = reading.operands, {0}
        for name in self.subcommands:
            for at in reading.values:
                starts |= {at + 1} if at in starts else set()
            starts = {at + 1 for at in starts if operands[at : at + 1] == (name,)}
        return [(*self.subcommands, *operands[at:]) for at in starts]

    def may_match(self, reading: Reading) -> bool:
        at = reading.computed_at
        if at is None or at >= len(self.subcommands):
            return False
        return list(reading.operands[:at]) == self.subcommands[:at] and self._has_flags(reading)

    def _has_flags(self, reading: Reading) -> bool:
        if reading.flags and not self.takes_any_flags:
            return False
        if self.needs_dashes and not any(" -- " in text for text in reading.texts):
            return False
        return all(
            flag.pieces[0] in reading.flags if flag.exact else any(map(flag.matches, reading.flags))
            for flag in self.flags
        )


class Restriction:
    """The pattern of a deny or ask rule."""

    def __init__(self, pattern: str) -> None:
        pattern = modern(pattern)
        words = _split(pattern) or [pattern]
        self.written = Wildcard(" ".join(pattern.split()))
        self._plain = Wildcard(" ".join(words))
        stages = [stage.strip() for stage in re.split(r"(?<!\|)\|(?!\|)", pattern)]
        piped = len(stages) > 1 and all(stages)
        self.stages = [Restriction(s if s.endswith("*") else f"{s} *") for s in stages] if piped else []
        named = re.fullmatch(r"[\w./+-]+", words[0])
        self.program = program_name(words[0]) if named else ""
        self._forms = [_Form(self.program, words[1:], paired) for paired in (False, True)] if named else []

    def matches(self, reading: Reading) -> bool:
        if self.program and self.program != reading.program:
            return False
        if any(self._plain.matches(text) or self.written.matches(text) for text in reading.texts):
            return True
        return any(form.matches(reading) for form in self._forms)

    def may_match(self, reading: Reading) -> bool:
        """Whether a computed word stands where the pattern names a subcommand, as in `git $VERB`."""
        return self.program == reading.program and any(form.may_match(reading) for form in self._forms[:1])

    def matches_pipeline(self, stages: Sequence[Sequence[Reading]]) -> bool:
        """Whether the pattern's stages appear in this order, whatever stands between them."""
        rest = iter(stages)
        return all(any(any(map(wanted.matches, stage)) for stage in rest) for wanted in self.stages)


class ShellRules:
    """The rules with a pattern for commands, compiled. They keep the order in which they come."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.permits: dict[str, list[tuple[Rule, Permit]]] = defaultdict(list)  # by first word, or ""
        self.restrictions: list[tuple[Rule, Restriction]] = []
        for rule in rules:
            if rule.pattern is None or rule.pattern == READONLY:
                continue
            if rule.permits:
                permit = Permit(rule.pattern)
                self.permits[permit.first].append((rule, permit))
            else:
                self.restrictions.append((rule, Restriction(rule.pattern)))
