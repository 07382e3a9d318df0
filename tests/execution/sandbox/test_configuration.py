import pytest

from robota.execution.sandbox.configuration import without_passwords


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            ".npmrc",
            "//a.invalid/:_authToken=hush\n_auth = hush\n; hush\nregistry=https://hush@kept.invalid\n",
        ),
        (".yarnrc", '"//a.invalid/:_authToken" "hush"\nregistry "https://kept.invalid"\n'),
        (
            ".yarnrc.yml",
            "npmAuthIdent: me:hush\nnpmAuthToken: >\n  hush\nnpmRegistryServer: http://kept.invalid\n",
        ),
        (
            "pip.conf",
            "[global]\nextra-index-url =\n  https://me:hush@kept.invalid\nproxy = http://hush.invalid\n",
        ),
        (
            "config.toml",
            'token = """\nhush\n"""\na = { password = "hush" }\nindex = "https://kept.invalid"\n',
        ),
        ("config", '[github]\n\ttoken = a\\\nhush\n[url "https://hush@kept.invalid/"]\n\tinsteadOf = a\n'),
        ("config", 'BUNDLE_GEMS__A__INVALID: "me:hush"\nBUNDLE_MIRROR__ALL: "https://kept.invalid"\n'),
        ("gradle.properties", "mavenPassword=hush\nsigning.secretKey=hush\nmirror=https://kept.invalid\n"),
        ("env", "GOPROXY=https://me:hush@kept.invalid,direct\n"),
        (
            "settings.xml",
            "<s><!-- hush --><servers><server><value>hush</value></server></servers>"
            "<gpg.passphrase>hush</gpg.passphrase><url>https://kept.invalid</url></s>",
        ),
    ],
)
def test_the_registry_stays_and_the_passwords_go(name, text):
    public = without_passwords(name, text, keeps_proxies=False)
    assert "kept.invalid" in public and "hush" not in public
