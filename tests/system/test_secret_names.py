import pytest

from robota.system.secret_names import looks_secret, without_logins

SECRET_NAMES = """GITHUB_TOKEN STRIPE_SECRET_KEY AWS_ACCESS_KEY_ID PGPASSWORD MYSQL_PWD DB_PASS SENTRY_DSN
acme_apikey
npm_config__authToken NPM_CONFIG__AUTH SLACK_WEBHOOK_URL SECRET_KEY_BASE GH_PAT POETRY_PYPI_TOKEN_PYPI"""
PLAIN_NAMES = """PATH PWD OLDPWD GIT_AUTHOR_NAME SSH_AUTH_SOCK XAUTHORITY TOKENIZERS_PARALLELISM MAX_TOKENS
GIT_CONFIG_KEY_0 COREPACK_INTEGRITY_KEYS PYTHON_KEYRING_BACKEND DB_PASSWORD_FILE GIT_ASKPASS"""


def test_names():
    assert [name for name in SECRET_NAMES.split() if not looks_secret(name, "dummy")] == []
    assert [name for name in PLAIN_NAMES.split() if looks_secret(name, "dummy")] == []
    assert not looks_secret("USE_AUTH", "true") and not looks_secret("GITHUB_TOKEN", "")


@pytest.mark.parametrize(
    ("value", "is_secret"),
    [
        ("postgres://app:dummy@db.invalid/app", True),
        ("redis://:dummy@cache.invalid", True),
        ("https://dummydummydummydummydummy@forge.invalid/a.git", True),
        ("jdbc:postgresql://db.invalid/app?user=a&password=dummy", True),
        ("ssh://git@forge.invalid:22/a.git", False),
        ("https://registry.invalid:8443/@scope/name", False),
    ],
)
def test_values(value, is_secret):
    assert looks_secret("ADDRESS", value) is is_secret


def test_a_login_is_taken_out_of_each_url():
    text = "https://a:p@ss@one.invalid/x http://b:q@two.invalid"
    assert without_logins(text) == "https://one.invalid/x http://two.invalid"
