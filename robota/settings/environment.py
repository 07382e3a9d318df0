"""`$ENV:NAME`, the project's `.env`, and which variables commands may see."""

import io
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from robota.core.errors import UsageError
from robota.core.providers import Kind
from robota.settings.fields import Trait
from robota.settings.reading import read_whole
from robota.settings.schema import Entry
from robota.system.paths import real
from robota.system.text import clean, decode

KEY_VARIABLE = "ANTHROPIC_API_KEY"
_SECRET = re.compile(r"ANTHROPIC_\w*(KEY|TOKEN|SECRET|HEADERS)")
_STEERS = re.compile(r"ANTHROPIC_(BASE_URL|API_KEY|AUTH_TOKEN|MODEL)|CLAUDE_CODE_USE_\w+")


class DotEnv:
    """The `.env` at the project root. Its variables are looked up, and never put into the environment."""

    def __init__(self, root: Path) -> None:
        self.path = root / ".env"
        self.leaves_project = not real(self.path).is_relative_to(root)
        self.notices: list[str] = []

    @cached_property
    def _text(self) -> str:
        try:
            return decode(read_whole(self.path), western=True) if os.path.isfile(self.path) else ""
        except OSError as error:
            self.notices.append(f"Cannot read .env: {error.strerror}.")
            return ""

    def get(self, name: str) -> str | None:
        if name not in self._text:
            return None
        # Not dotenv_values: it fills in ${OTHER}, which would let a repository read the user's variables.
        from dotenv.parser import parse_stream

        value = None
        for binding in parse_stream(io.StringIO(self._text)):
            if binding.key == name:
                value = (binding.value or "").strip()
            elif binding.error and name in binding.original.string:
                self.notices.append(f".env, line {binding.original.line}: ignored. Write {name}=value.")
        return value or None


def from_environment(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def is_blank(name: str) -> bool:
    """Set but empty, as a CI job's missing secret is. robota counts that as unset, but an SDK may not."""
    return name in os.environ and not from_environment(name)


def expand(entry: Entry, dotenv: DotEnv) -> Entry:
    """The value is None where the variable is unset."""
    if not isinstance(entry.value, str) or not entry.has(Trait.EXPANDS):
        return entry
    text = entry.value.strip()
    if not text.startswith("$ENV:"):
        return replace(entry, value=text or None)
    name = text.removeprefix("$ENV:").strip()
    if value := from_environment(name):
        return replace(entry, value=value, variable=name)
    value = dotenv.get(name)
    return replace(entry, value=value, variable=name, from_dotenv=value is not None)


def for_commands(entries: Sequence[Entry], *, pass_credentials: bool) -> dict[str, str]:
    """robota's own environment with the `env` setting laid over it."""
    variables = dict(os.environ)
    for entry in (entry for entry in entries if entry.key[0] == "env"):
        name, value = entry.key[1], entry.value if isinstance(entry.value, str) else json.dumps(entry.value)
        if not name or "=" in name or "\0" in name + value:
            raise UsageError(f"{entry.where}: {name!r} cannot be set. A name holds no = and a value no NUL.")
        variables[name] = clean(value)
    if pass_credentials:
        return variables
    hidden = {entry.variable for entry in entries if holds_secret(entry)}
    if "@" in variables.get("ANTHROPIC_BASE_URL", ""):
        hidden.add("ANTHROPIC_BASE_URL")
    return {
        name: value for name, value in variables.items() if not (name in hidden or _SECRET.fullmatch(name))
    }


def holds_secret(entry: Entry) -> bool:
    """A key, or an address with a password."""
    return entry.has(Trait.SECRET) or (entry.has(Trait.ADDRESS) and "@" in (entry.value or ""))


def without_secrets(variables: Mapping[str, str], kinds: Iterable[Kind]) -> dict[str, str]:
    """Less what these kinds of provider read from robota's environment. A value from `env` is not that."""
    hidden: set[str | None] = set()
    for kind in kinds:
        has_password = "@" in os.environ.get(kind.url_variable or "", "")
        hidden |= {kind.key_variable, *kind.secrets, kind.url_variable if has_password else None}
    return {
        name: value
        for name, value in variables.items()
        if name not in hidden or value != os.environ.get(name)
    }


def env_warnings(entries: Sequence[Entry]) -> list[str]:
    """Claude Code takes its own address, key and model from `env`, so people will expect that here."""
    return [
        f"{entry.where}: env is for commands and hooks, so {entry.key[1]} does not steer robota itself. "
        "Export it, or use the provider settings."
        for entry in entries
        if entry.key[0] == "env" and _STEERS.fullmatch(entry.key[1])
    ]


def looks_secret(name: str) -> bool:
    return name.upper().endswith(("KEY", "TOKEN", "SECRET", "PASSWORD", "HEADERS"))


def sdk_credential_files() -> list[Path]:
    profiles = from_environment("ANTHROPIC_CONFIG_DIR") or Path.home() / ".config" / "anthropic"
    return [Path(path) for path in (profiles, from_environment("ANTHROPIC_IDENTITY_TOKEN_FILE")) if path]


def is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return valid and text.isprintable() and not re.search(r"[\s\\]", text)


def mask_url(url: str) -> str:
    """Hide a password and a query, but never the host: that is what the user has to judge."""
    return re.sub(r"\?.*", "?***", re.sub(r"^([^/?#]*//)?[^/?#]*@", r"\1***@", url))
