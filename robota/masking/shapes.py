"""Secrets that are known by their form. A pattern is tried only where its first characters were found."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from robota.masking.values import is_made_up, is_random, looks_real
from robota.system.secret_names import looks_secret


class Span(NamedTuple):
    start: int
    end: int
    name: str


_TOKENS = (  # a name, how such a token may begin, and what follows
    ("anthropic-key", ("sk-ant-",), r"[\w-]{30,}"),
    ("api-key", ("sk-",), r"[\w-]{32,}"),
    ("aws-key", ("AKIA", "ASIA"), r"[A-Z0-9]{16}\b"),
    ("digitalocean-token", ("dop_v1_", "doo_v1_"), r"[0-9a-f]{64}"),
    ("docker-token", ("dckr_pat_",), r"[\w-]{24,}"),
    ("github-token", ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"\w{30,}"),
    ("gitlab-token", ("glpat-", "gldt-", "glrt-"), r"[\w.-]{19,}\w"),
    ("google-key", ("AIza",), r"[\w-]{35}(?![\w-])"),
    ("google-token", ("ya29.", "GOCSPX-"), r"[\w.-]{24,}\w"),
    ("groq-key", ("gsk_",), r"[A-Za-z0-9]{40,}"),
    ("huggingface-token", ("hf_",), r"[A-Za-z0-9]{34,}"),
    ("jwt", ("eyJ",), r"[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{20,}"),
    ("npm-token", ("npm_",), r"[A-Za-z0-9]{36}\b"),
    ("pypi-token", ("pypi-AgE",), r"[\w-]{50,}"),
    ("sendgrid-key", ("SG.",), r"[\w-]{22}\.[\w-]{43}"),
    ("shopify-token", ("shpat_", "shpss_", "shpca_"), r"[0-9a-f]{32}"),
    ("slack-token", ("xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xapp-"), r"\d[\w-]{20,}"),
    ("slack-webhook", ("hooks.slack.com/services/",), r"T\w+/B\w+/\w{20,}"),
    ("stripe-key", ("sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"), r"[A-Za-z0-9]{20,}"),
    ("vault-token", ("hvs.",), r"[\w-]{24,}"),
    ("age-key", ("AGE-SECRET-KEY-1",), r"[A-Z0-9]{58}"),
)
_BY_START = {start: (name, rest) for name, starts, rest in _TOKENS for start in starts}
_KEY_STARTS = ("PRIVATE KEY-----", "PRIVATE KEY BLOCK-----")
_VARIABLE_ENDS = tuple(
    word + sign for word in ("KEY", "TOKEN", "SECRET", "PASSWORD", "PASS") for sign in ("=", ' = "', " = '")
)
_PART_OF_A_NAME = r"(?s)[^\\]?\w|\w[.-]"  # before a token. `\n` in a string is not that
_LONGEST_TOKEN = 8_000
_VALUE = r"""["']?([\w+/.-]{16,}+=*+)(?![(\[])"""
_ADDRESS = "://"
STARTS = (*_BY_START, *_KEY_STARTS, *_VARIABLE_ENDS, _ADDRESS)

# Between the lines of a key there may be headers, line numbers, file names, quotes and written-out breaks.
_KEY_LINE = r"(?s).{0,200}?(?<![A-Za-z0-9+/])(?:(?<=\\)n)?([A-Za-z0-9+/]{40,}+=*)"
_LAST_KEY_LINE = (
    r"(?s:.){0,200}?(?:\\n|[^A-Za-z0-9+/])([A-Za-z0-9+/]{2,}+=*+)"
    r"(?:\\[nr]|[^\w\n]){0,8}(?:\n.{0,100}?)?-----END"
)


def at(text: str, start: int, found: str) -> Iterator[Span]:
    """The secrets that begin with `found`, which is one of STARTS."""
    end = start + len(found)
    if found in _KEY_STARTS:
        yield from _key_lines(text, end) if "-----BEGIN" in text[max(0, start - 25) : start] else ()
    elif found == _ADDRESS:
        yield from _password(text, end)
    elif found in _VARIABLE_ENDS:
        yield from _variable(text, end)
    elif not re.fullmatch(_PART_OF_A_NAME, text[max(0, start - 2) : start], re.ASCII):
        name, rest = _BY_START[found]
        match = re.compile(rest, re.ASCII).match(text, end, end + _LONGEST_TOKEN)
        if match and _is_real(match[0]):
            yield Span(start, match.end(), name)


def _is_real(token: str) -> bool:
    is_words = re.fullmatch(r"[a-z0-9]{1,15}([_-][a-z0-9]{1,15})+|[A-Z]+(_[A-Z]+)+", token)
    return len(set(token)) >= 8 and not is_words and not re.search(r"(?i)x{6}|0{8}|example", token)


def _key_lines(text: str, position: int) -> Iterator[Span]:
    first = position
    while (line := re.compile(_KEY_LINE).match(text, position)) and "-----" not in line[0]:
        yield Span(*line.span(1), "private-key")
        position = line.end()
    last = re.compile(_LAST_KEY_LINE).match(text, position) if position > first else None
    if last and last[0].count("-----") == 1 and not last[1].isdecimal():
        yield Span(*last.span(1), "private-key")


def _password(text: str, position: int) -> Iterator[Span]:
    match = re.compile(r"[\w.%+@-]{0,100}+:([\w.%+!*~=#^&-]{8,200}+)@").match(text, position)
    if match and looks_real(re.sub(r"%..", "", match[1])):
        yield Span(*match.span(1), "password")


def _variable(text: str, position: int) -> Iterator[Span]:
    """As `env` prints it, or as a constant in code."""
    name = re.search(r"(?<![\w=.+/])[A-Z][A-Z0-9_]*(?= ?=.{,2}$)", text[max(0, position - 80) : position])
    value = name and re.compile(_VALUE, re.ASCII).match(text, position, position + _LONGEST_TOKEN)
    if (
        name
        and value
        and looks_secret(name[0], value[1])
        and is_random(value[1])
        and not is_made_up(value[1])
    ):
        yield Span(*value.span(1), name[0])
