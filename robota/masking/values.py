"""Which values are secrets, and in which spellings to look for them."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from robota.system.secret_names import looks_secret

_SHORTEST = 6  # anything shorter turns up in ordinary text by chance
_LONGEST_WORD = 12
_LONGEST_PHRASE = 19
_WORD = re.compile(r"[A-Za-z0-9+_-]{12,}")
_CHANGE_OF_KIND = re.compile(r"(?=[a-z][A-Z0-9]|[A-Z][0-9]|[0-9][A-Za-z])")
_MADE_UP = re.compile(
    r"(?i)(.)\1{5}|1234567|abcdefg|a1b2c3d4|example|sample|placeholder|change.?(me|this)|replace|dummy|fake|your"
)
_WORDY = re.compile(r"[A-Za-z][A-Za-z _.-]*|\d{1,8}")
_PLACEHOLDER = re.compile(
    r"(?i)^\W?(none|null|nil|todo|tbd|(change|replace).?(me|this|it)|[x*.]+)\W?$"
    r"|^(your|insert|enter)[ _-]|[ _-]here$|^<.*>$|^\$(\{.*\}|\(.*\)|ENV:\w+|(?-i:[A-Z_]+))$|^\{\{.*\}\}$"
)
_AMOUNT = re.compile(r"\d+[a-z]{0,7}|.{,5}")  # as for TOKEN_EXPIRY and JWT_ALGORITHM
_PLACE = re.compile(r"(~|\.{0,2})/[\w./-]*|\w[\w+.-]*://\S*")  # a path or an address
# People put @ and / into a URL's login unescaped, so the password goes on until what follows can be a host.
_HOST = r"""@(?=[\w.${}\[\]:,()%-]*+(?:[/?\s"'`;]|$))"""
_PASSWORD = re.compile(
    rf"://[^\s/:@]*:(?!\d+[/?])(?P<login>(?:(?!://)\S){{1,300}}?){_HOST}"
    rf"|://[^\s/:@]+@[^\s/:@]+:(?P<mail>[^\s/]{{1,300}}?){_HOST}"
    r"|^\w+:(?P<go>\S+)@(?:tcp|unix)\("
    r"|[?&; ](?i:password|pwd|accountkey|(?:access_|private_)?token|api_?key)=(?P<field>[^\s&;\"']+)"
    r"|\b(?:Bearer|Basic) (?P<header>[\w.~+/=-]{8,})"
)
# A value too ordinary to hide everywhere is hidden where files and programs print it beside its name.
_BESIDE_ITS_NAME = (
    *(f"{{}}{sign}{quote}" for sign in ("=", " = ", ": ") for quote in ("", '"', "'")),
    *('"{}": "', '"{}":"', "'{}': '"),
)


@dataclass(frozen=True, slots=True)
class Secret:
    name: str
    text: str  # never more than one line, so that masking keeps line numbers
    before: str = ""  # if given, it counts only after this, and as a whole word
    after: str = ""
    doubtful: bool = False  # it is no secret if the project's readable files hold it too

    @property
    def needle(self) -> str:
        return self.before + self.text + self.after


def is_random(word: str) -> bool:
    """Whether a machine made it up: digits, capitals and small letters alternate as in no name."""
    changes = len(_CHANGE_OF_KIND.findall(word))
    has_digit = any(char.isdigit() for char in word)
    return changes >= max(3, len(word) / (5 if has_digit else 3.5))


def is_made_up(word: str) -> bool:
    """As people write a sample: `xxxxxxxx`, `1234567890`."""
    return bool(_MADE_UP.search(word))


def random_words(text: str) -> Iterator[str]:
    return filter(is_random, _WORD.findall(text))


def in_variable(name: str, value: str) -> Iterator[Secret]:
    """What is secret by its name, and any password inside it."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).upper()
    passwords = list(passwords_in(name, value))
    is_address = bool(passwords) and words.endswith(("DSN", "STRING"))  # the rest says where to connect
    if _is_secret_name(words) and looks_secret("SECRET", value) and not is_address:
        if _PLACE.fullmatch(value):
            yield from (Secret(name, word) for word in random_words(value) if not os.path.exists(value))
        elif _is_secret_name(words.rpartition("_")[2]) or not _AMOUNT.fullmatch(value):
            yield from named(name, value)
    yield from passwords


def looks_real(value: str) -> bool:
    """Whether it is more likely someone's password than a placeholder."""
    is_mixed = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    return (is_mixed or any(random_words(value))) and not is_made_up(value)


def named(name: str, value: str) -> Iterator[Secret]:
    """A value that is known to be a secret, unless it only stands in for one."""
    value = value.strip()
    if not value or _PLACEHOLDER.search(value):
        return
    if "\n" in value:
        lines = (line.strip() for line in value.split("\n"))
        yield from (Secret(name, it) for it in lines if len(it) > _LONGEST_WORD and it[:5] != "-----")
        return
    if _is_ordinary(value) or _is_phrase(value):
        yield from (Secret(name, value, form.format(name), doubtful=True) for form in _BESIDE_ITS_NAME)
    if not _is_ordinary(value):
        spellings = {value, json.dumps(value)[1:-1], repr(value)[1:-1], quote(value, "", errors="replace")}
        yield from (Secret(name, text, doubtful=_is_phrase(value)) for text in spellings)


def passwords_in(name: str, text: str) -> Iterator[Secret]:
    """Those of addresses, connection strings and headers."""
    for match in _PASSWORD.finditer(text):
        password = match[match.lastgroup or 0]
        if not _is_ordinary(password):
            yield from named(name, password)
            yield from named(name, unquote(password))
        elif not _PLACEHOLDER.search(password):
            before, _, after = match[0].rpartition(password)
            yield Secret(name, password, before, after, doubtful=True)
            yield from (replace(it, name=name) for it in named("password", password))  # of a parsed URL


def _is_secret_name(name: str) -> bool:
    last = name.rpartition("_")[2]
    is_about_one = name.endswith(("_PREFIX", "_HEADER", "SORT_KEY", "PARTITION_KEY"))
    return last in ("PW", "SALT", "PEPPER", "PIN") or (looks_secret(name, "a value") and not is_about_one)


def _is_ordinary(value: str) -> bool:
    is_word = len(value) <= _LONGEST_WORD and _WORDY.fullmatch(value) and not is_random(value)
    return len(value) < _SHORTEST or bool(is_word)


def _is_phrase(value: str) -> bool:
    return len(value) <= _LONGEST_PHRASE and bool(_WORDY.fullmatch(value)) and not is_random(value)
