"""What robota knows of secrets under the settings in force."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

from robota.core.access import Access, ReadPath, WritePath
from robota.core.errors import UsageError
from robota.core.providers import KINDS
from robota.masking import contents
from robota.masking.editing import MaskedFile
from robota.masking.files import SecretFiles, Whereabouts
from robota.masking.masker import Masker
from robota.masking.values import Secret, in_variable, named, passwords_in, random_words
from robota.permissions.path_patterns import PathPattern, check_path_pattern, ends, fold
from robota.settings.given import given_path
from robota.settings.mcp import token_directory
from robota.settings.resolved import Settings

_SEARCH_SECONDS = 1  # between searches for new files, while only single files are read and written


class Secrets:
    """One for the process, so that what was learnt outlasts a reload and a change of session."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.masker = Masker(lambda texts: self._files.public(texts))
        self._warn, self._warned = warn, set[str]()
        self._began, self._search_at = time.time_ns(), 0.0
        self._basis: tuple[Settings, Sequence[PathPattern]] | None = None
        self._revealed_names: list[str] = []
        self._revealed: set[str] = set()  # by name
        self._revealed_files: dict[str, str] = {}

    def follow(self, settings: Settings, denied: Sequence[PathPattern]) -> None:
        """`denied` are the patterns of the rules that deny Read."""
        if self._basis and self._basis[0] is settings and self._basis[1] == denied:
            return
        files = SecretFiles(_whereabouts(settings, denied), self._began, self.say_once)
        self.close()
        self._files: SecretFiles = files
        self._basis, self._search_at = (settings, denied), 0
        self._revealed_names, self._revealed, self._revealed_files = settings.values.secrets.reveal, set(), {}
        self.masker.reveal(())
        self._learn(_of_settings(settings))

    def close(self) -> None:
        if self._basis:
            self._files.close()

    def expect(self, access: Access | None = None) -> None:
        """Text is about to come from there. With None, from anywhere."""
        if isinstance(access, ReadPath | WritePath):
            for path in ends(access.path):
                self._files.consider(path)
        else:
            self._search_at = 0

    def refresh(self) -> None:
        if time.monotonic() < self._search_at:
            self._learn(self._files.check())
            return
        self._learn(self._files.search())
        self._search_at = time.monotonic() + _SEARCH_SECONDS

    def current_mask(self) -> Callable[[str], str]:
        self.expect()
        self.refresh()
        return self.masker.mask

    def open_for_editing(self, path: str, text: str) -> MaskedFile:
        return MaskedFile(text, self.masker, is_for_secrets=self._files.is_for_secrets(path))

    def say_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(text)

    def _learn(self, found: Iterator[Secret]) -> None:
        secrets, known = list(found), len(self._revealed)
        self.masker.learn(secrets)
        names = self._revealed_names
        self._revealed |= {it.text for it in secrets if any(fnmatchcase(it.name, each) for each in names)}
        if known != len(self._revealed) or self._revealed_files != self._files.revealed:
            self._revealed_files = dict(self._files.revealed)
            texts = self._revealed_files.values()
            values = [value for text in texts for _, value in contents.assignments(text)]
            self.masker.reveal([*self._revealed, *texts, *values])


def _whereabouts(settings: Settings, denied: Sequence[PathPattern]) -> Whereabouts:
    workspace = [str(folder) for folder in settings.workspace]
    private = [*denied, *_patterns(settings, "files", settings.values.secrets.files)]
    revealed = _patterns(settings, "reveal", settings.values.secrets.reveal)
    elsewhere = [
        base
        for pattern in (*private, *revealed)
        for base in pattern.bases
        if os.path.isfile(base) or not any(f"{base}/".startswith(f"{folder}/") for folder in workspace)
        if pattern.matches(fold(base), os.path.isdir(base))
    ]
    given = [path.absolute()] if (path := given_path(settings.flags.settings)) else []
    return Whereabouts(
        workspace,
        elsewhere,
        [*map(str, (*settings.credential_files, token_directory(), *given))],
        lambda path: any(pattern.matches(fold(path)) for pattern in private),
        lambda path: any(pattern.matches(fold(path)) for pattern in revealed),
        has_patterns=bool(private or revealed),
    )


def _patterns(settings: Settings, key: str, texts: Sequence[str]) -> list[PathPattern]:
    for text in texts:
        try:
            check_path_pattern(text)
        except ValueError as error:
            raise UsageError(f"secrets.{key} holds {text}: {error}.") from None
    workspace = [str(folder) for folder in settings.workspace]
    return [PathPattern(text, str(settings.root), workspace, restricts=True) for text in texts if text]


def _of_settings(settings: Settings) -> Iterator[Secret]:
    """Variables, and the credentials of every provider and server."""
    for name, value in {*os.environ.items(), *settings.command_environment.items()}:
        yield from in_variable(name, value)
        yield from contents.in_settings(name, value) if name.endswith("HEADERS") else ()
    for connection in settings.providers.values():
        for key in filter(None, (connection.api_key, connection.dotenv_api_key)):
            yield from named(KINDS[connection.kind].key_variable or "apiKey", key)
        yield from passwords_in("baseUrl", connection.base_url or "")
    for server in settings.mcp_servers.values():
        launch = server.launch
        for name, value in (*launch.env.items(), *launch.headers.items(), ("url", launch.url)):
            yield from in_variable(name, value)
            yield from (Secret(name, word) for word in random_words(value) if not os.path.isabs(value))
        yield from named("clientSecret", launch.oauth.client_secret or "")
