"""The secrets that a file's text holds."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from robota.masking.values import Secret, in_variable, looks_real, named, passwords_in, random_words

_SHORTEST_LINE = 12
# One pattern for .env, INI, TOML, YAML and JSON, since a value counts as it is spelt, also in a comment.
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?P<name>[A-Za-z_][\w.-]*+)["']?[ \t]*(?:=>?|:(?=[ \t"']))[ \t]*+"""
    r"""(?:"(?P<double>(?:\\.|[^"\\])*+)"|'(?P<single>[^']*+)'|`(?P<tick>[^`]*+)`"""
    r"""|(?P<bare>(?![\[{]\s*["{\n])(?:[^\s]|[ \t]++(?![#\n]))++))""",
    re.DOTALL,
)
_OTHER_PASSWORDS = {
    ".netrc": r"\bpassword\s+(\S+)",
    ".pgpass": r"(?m)^(?:[^:\n]*:){4}(.+)$",
    "settings.xml": r"<(?:password|passphrase)>([^<]+)<",
}
_LIKE_A_PASSWORD = re.compile(
    r"(?=.*\d)(?=.*[A-Za-z])(?:[^\s/.]{12,}|(?=.*[!@#%^&*]|.*[a-z][A-Z]|[A-Z][a-z])[^\s/.]{8,})"
)
_NAMES_A_THING = re.compile(
    r"(?i)(region|zone|name|tag|charset|collation|database|db|user|env|queue|prefix)$"
)
_RANDOM_BUT_PUBLIC = re.compile(
    r"(?i)^(next_|expo_)?public_|(^|_)(model|version|bucket|host|image|sha|commit)$"
)
# Even in a file that the model may not read, these say nothing, and turn up everywhere.
_COMMONPLACE = re.compile(
    r"(?i)\d{1,5}|true|false|dev(elopment)?|prod(uction)?|staging|test|debug|info|warn(ing)?|error"
    r"|(\w+://)?(localhost|127\.0\.0\.1|0\.0\.0\.0)(:\d+)?/?"
)
_SETTING = re.compile(r"(?:export )?([\w.-]+)\s*[=:]\s*[\"']?(?=\S)")
_KEY_BODY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----(.*?)(?:-----END|\Z)", re.DOTALL)
_PUBLIC_BLOCK = re.compile(r"-----BEGIN [A-Z ]*(?:PUBLIC KEY|CERTIFICATE)-----[^-]*+-----END [A-Z ]+-----")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{16,}")


def assignments(text: str) -> Iterator[tuple[str, str]]:
    """Each name with its value: as it is written, and as a program gets it."""
    for match in _ASSIGNMENT.finditer(text):
        name, value = match["name"], match[match.lastgroup or 0]
        yield name, value
        if match["double"] and "\\" in value:
            yield name, re.sub(r"\\(.)", lambda it: "\n" if it[1] in "nr" else it[1], value)
        if match["single"] and value.startswith("{"):
            yield from assignments(value)


def placeholders(text: str) -> set[str]:
    """The values of a sample such as `.env.example`, and the passwords within them."""
    pairs = list(assignments(text))
    values = {value for _, value in pairs} | {secret.text for pair in pairs for secret in in_variable(*pair)}
    return {value for value in values if not looks_real(value)}  # as after `cp .env .env.example`


def in_key_file(path: str, text: str) -> Iterator[Secret]:
    for body in _KEY_BODY.findall(text):
        yield from (Secret("private-key", line) for line in _KEY_LINE.findall(body.replace("\\n", "\n")))


def in_credentials(path: str, text: str) -> Iterator[Secret]:
    """A file that exists to hold secrets. What has a harmless name counts if it looks random."""
    file, text = os.path.basename(path), _PUBLIC_BLOCK.sub("", text)
    yield from in_key_file(path, text)
    yield from _named_values(file, text)
    harmless: set[str] = set()
    for name, value in assignments(text):
        if _RANDOM_BUT_PUBLIC.search(name):
            harmless.update(random_words(value))
            continue
        yield from (Secret(name, word) for word in random_words(value))
        if _LIKE_A_PASSWORD.fullmatch(value) and not _NAMES_A_THING.search(name):
            yield Secret(name, value, doubtful=True)
    yield from (Secret(file, word) for word in random_words(text) if word not in harmless)
    if re.fullmatch(r"[^\s=]+=*", text.strip()) and not text.lstrip().startswith(("#", "{", "[")):
        yield from named(file, text)  # the whole file is one password


def in_settings(path: str, text: str) -> Iterator[Secret]:
    return _named_values(os.path.basename(path), text)


def in_private_code(path: str, text: str) -> Iterator[Secret]:
    """Source code that the model may not read. It shares lines with other files, hence the doubt."""
    return (replace(secret, doubtful=True) for secret in in_private_file(path, text))


def in_private_file(path: str, text: str) -> Iterator[Secret]:
    """Any other text that the model may not read. A setting keeps its name."""
    yield from in_credentials(path, text)
    for line in map(str.strip, text.split("\n")):
        if len(line) < _SHORTEST_LINE or not re.search(r"\w{3}", line) or line.startswith("-----"):
            continue
        setting = _SETTING.match(line)
        name, before = (setting[1], setting[0]) if setting else (os.path.basename(path), "")
        value = line.removeprefix(before).rstrip("\"'") if setting else line
        if value and not _COMMONPLACE.fullmatch(value):
            yield Secret(name, value, before if len(value) < _SHORTEST_LINE else "", doubtful=True)


def _named_values(file: str, text: str) -> Iterator[Secret]:
    for name, value in assignments(text):
        yield from in_variable(name, value)
    yield from passwords_in(file, text)
    for password in re.findall(_OTHER_PASSWORDS[file], text) if file in _OTHER_PASSWORDS else ():
        yield from named("password", password)
