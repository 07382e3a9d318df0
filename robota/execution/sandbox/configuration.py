"""A tool's configuration without its passwords, so that mirrors and git's identity work in the sandbox.

The formats differ, but all except Maven's have one setting a line. In doubt, a setting is left out.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from robota.system.secret_names import looks_secret, without_logins

_SETTING = re.compile(r"(?:.*\\\r?\n)*.*\n?")  # with the lines that a backslash joins to it
_KEY = re.compile(r"""([\w.-]+)["']?\s*(?:=|:\s)|^\s*["']?[^\s"'=]*?([\w.-]+)["']?\s""")
_PROXY = re.compile(r"(^|[._-])(https?[._-]?|all[_-])?proxy", re.IGNORECASE)
_BUNDLER_LOGIN = re.compile(r"BUNDLE_(?!MIRROR|BUILD)\w*__")  # it is named after the host
_USER_IN_URL = re.compile(r"(https?://)[^\s/]*@")
_XML_VALUE = re.compile(r"<([\w.-]+)>((?:[^<]|<!\[CDATA\[.*?\]\]>)*)</\1>", re.DOTALL)
_INCLUDED = r"path"
_ONLY_READ = (
    r"excludesfile|attributesfile|hookspath|templatedir|template|sslcainfo|cafile|cainfo|cert|yarnPath"
)


def without_passwords(name: str, text: str, *, keeps_proxies: bool) -> str:
    """The user's own proxy is out of reach behind robota's, and a setting for it would win over that."""
    if name == ".npmrc":  # `auto` denies reading it, so keep nothing that is not plainly a setting
        text = "".join(line for line in text.splitlines(keepends=True) if "=" in line)
    kept = _xml(text, keeps_proxies) if name.endswith(".xml") else "".join(_lines(text, keeps_proxies))
    return _USER_IN_URL.sub(r"\1", kept)


def included(text: str, file: Path, home: Path) -> list[Path]:
    """The files that git's configuration includes."""
    return _paths(_INCLUDED, text, file, home) if re.search(r"(?im)^\s*\[include", text) else []


def referred_to(text: str, file: Path, home: Path) -> list[Path]:
    """What else a tool would read because of it, such as certificates or git's list of ignored files."""
    return _paths(_ONLY_READ, text, file, home)


def _paths(keys: str, text: str, file: Path, home: Path) -> list[Path]:
    values = re.findall(rf"""(?im)^\s*(?:{keys})\s*[=:]\s*["']?([^"'\r\n#;\0]+)""", text)
    spelt = (
        home / value[2:] if value.startswith("~/") else file.parent / value
        for value in map(str.strip, values)
    )
    return [Path(os.path.normpath(path)) for path in spelt]


def _lines(text: str, keeps_proxies: bool) -> Iterator[str]:
    dropped_at: int | None = None  # the indentation of a setting whose value may go on below it
    quotes = ""  # that have to close first
    for line in _SETTING.findall(text):
        depth = len(line) - len(line.lstrip())
        if quotes:
            quotes = "" if quotes in line else quotes
        elif line.lstrip().startswith(("#", ";")) or not line.strip():
            continue  # an old password is often commented out
        elif dropped_at is not None and depth > dropped_at and "=" not in line.rstrip().rstrip("="):
            continue
        elif _is_private(line, keeps_proxies):
            dropped_at = depth
            quotes = next((each for each in ('"""', "'''") if line.count(each) == 1), "")
        else:
            dropped_at = None
            yield without_logins(line)


def _is_private(line: str, keeps_proxies: bool) -> bool:
    if re.fullmatch(r"\s*\[.*\]\s*", line):  # a section
        return False
    keys = [first or second for first, second in _KEY.findall(line)]
    if not keeps_proxies and any(map(_PROXY.search, keys)):
        return True
    return any(map(_names_a_secret, keys)) or looks_secret("", without_logins(line))


def _names_a_secret(key: str) -> bool:
    return looks_secret(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key), "…") or bool(_BUNDLER_LOGIN.match(key))


def _xml(text: str, keeps_proxies: bool) -> str:
    sections = "servers" if keeps_proxies else "servers|proxies"
    text = re.sub(r"(?s)<!--.*?-->", "", text)
    text = re.sub(rf"(?s)<({sections})\b[^>]*(?<!/)>.*?</\1\s*>", "", text)

    def kept(found: re.Match[str]) -> str:
        return "" if _names_a_secret(found[1]) or looks_secret("", without_logins(found[2])) else found[0]

    return without_logins(_XML_VALUE.sub(kept, text))
