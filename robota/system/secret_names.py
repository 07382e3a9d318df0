"""Which environment variables look like secrets."""

import re

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORDS?|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET)KEYS?)(_|\d|$)"
    r"|(^|_)(KEY|PASS|PAT|AUTH|AUTHORIZATION|BEARER|CREDS|JWT|DSN|COOKIE|WEBHOOK)(_|\d|$)"
    r"|_PWD$|(API|ACCESS|PRIVATE|SECRET)_KEYS|CONNECTION_?STRING|^(BW|OP)_SESSION"
)
# These say where a secret is or how it is used, and hold none.
_ABOUT_A_SECRET = re.compile(
    r"_(FILE|PATH|DIR|SOCK|HELPER|PROVIDER|COMMAND|TYPE|METHOD|MODE|NAME|USER|USERNAME|HOST|DOMAIN|ENABLED"
    r"|LIMIT|TIMEOUT|TTL)$|(^|_)PUBLIC_KEY$|^GIT_CONFIG_KEY_\d+$|^GOOGLE_APPLICATION_CREDENTIALS$"
)
_SWITCHES = frozenset({"", "0", "1", "true", "false", "yes", "no", "on", "off"})
# A user with a password, or a long user alone, which is how forges take a token.
_LOGIN_IN_URL = re.compile(r"(?<=://)(?:[^\s/:]*:[^\s/]+|[\w-]{20,}:?)@")
_SECRET_VALUE = re.compile(
    r"[?&;](password|pwd|(access_|private_)?token|api_?key)=[^\s&;]|authorization: *\w+ +\S|PRIVATE KEY-----",
    re.IGNORECASE,
)


def looks_secret(name: str, value: str) -> bool:
    """Whether its name says so, or its value holds a password, as a database's URL may."""
    if value.strip().lower() in _SWITCHES:
        return False
    name = re.sub(r"[^A-Z0-9]", "_", name.upper())
    is_named = bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)
    return is_named or bool(_LOGIN_IN_URL.search(value) or _SECRET_VALUE.search(value))


def without_logins(text: str) -> str:
    """The text, with the user and password taken out of each URL that has them."""
    return _LOGIN_IN_URL.sub("", text)
