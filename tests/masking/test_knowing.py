"""What counts as a secret, and what must be left alone."""

import json
import os
from urllib.parse import quote

import pytest

from robota.masking import files
from robota.masking.masker import MASK, Masker
from tests.execution.guard.scene import hidden
from tests.fake_api import calls
from tests.masking.planting import dummy, leaked, private_key, sent
from tests.support import write

KEY = dummy(1)


def read(path, **more):
    return calls("Read", filePath=str(path), **more)


async def test_the_model_sees_names_and_settings_but_no_secret(play, project, api):
    settings = "PORT=3000\nNODE_ENV=production\nAPI_URL=https://api.example.com/v2\nKEY_PATH=./certs/a.pem\n"
    settings += "AWS_REGION=ap-southeast-2\nTOKEN_EXPIRY=3600\nJWT_ALGORITHM=HS256\nAUTH_ON=true\n"
    settings += f"SORT_KEY=created_at\nGIT_SHA={dummy(8, 40, '0123456789abcdef')}\nUI=http://a:80/@b/c@d\n"
    settings += f'JWT_KEY="-----BEGIN PUBLIC KEY-----\n{dummy(9, 64)}\n-----END PUBLIC KEY-----"\n'
    write(
        project / ".env", f"{settings}PAY_API_KEY={KEY}\nDATABASE_URL=postgres://app:s3cr3t-pw@db:5432/shop\n"
    )

    run = await play("cat .env", read(".env"))

    rest = "PAY_API_KEY=M\nDATABASE_URL=postgres://app:M@db:5432/shop"
    assert MASK.sub("M", run.results[0].text).strip() == settings + rest
    assert "PAY_API_KEY=[masked:PAY_API_KEY:" in run.results[1].text
    assert not leaked(sent(api), KEY, "s3cr3t-pw")
    assert sum("reveal" in notice for notice in run.notices) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("apps/web/.env.local", "TOKEN={}"),
        ("ignored/deep/.env.production", "export TOKEN='{}' # live"),
        ("prod.env", 'TOKEN = "{}"'),
        (".env", "# OLD_TOKEN={}"),
        (".env", "HARMLESS_NAME={}"),
        (".env", "HOOK=https://hooks.example.com/in/{}"),
        (".env", 'JSON=\'{{"token": "{}"}}\''),
        (".env", 'LONG_KEY="first-line-of-the-key\n{}"'),
        (".env", 'BROKEN="unclosed\nTOKEN={}'),
        (".env", "MAIL=smtp://me@example.com:{}@smtp.example.com:587"),
        (".env.local.php", "<?php return ['DB_PASSWORD' => '{}'];"),
        (".npmrc", "//registry.example.com/:_authToken={}"),
        ("config/master.key", "{}"),
        ("config/secrets.yml", "production:\n  secret_key_base: {}"),
        (".mcp.json", '{{"mcpServers": {{"a": {{"command": "true", "env": {{"API_TOKEN": "{}"}}}}}}}}'),
        ("~/.aws/credentials", "[default]\naws_secret_access_key = {}"),
        ("~/.netrc", "machine example.com login me password {}"),
        ("~/.pgpass", "db:5432:shop:app:{}"),
        ("~/.git-credentials", "https://me:{}@example.com"),
        ("~/.m2/settings.xml", "<server><password>{}</password></server>"),
        ("~/.robota/settings.json", '{{"providers": {{"x": {{"name": "openai", "apiKey": "{}"}}}}}}'),
    ],
)
async def test_a_value_is_known_from_its_file_and_masked_anywhere(play, project, api, name, content):
    write(project / os.path.expanduser(name), content.format(KEY) + "\n")
    write(project / "app.log", f"connecting with {KEY}.\n")

    run = await play(read("app.log"))

    assert MASK.sub("M", run.results[0].text) == "1│connecting with M."


@pytest.mark.parametrize(
    "line",
    [
        "A=smtp://me@example.com:{}@smtp.example.com:587",
        "A=postgres://app:{}@db/app?from=me@example.com",
        'PG_DSN="host=db password={} dbname=app"',
        "GO_DSN=app:{}@tcp(db:3306)/app",
    ],
)
@pytest.mark.parametrize("password", ["Mail3rPw!x", "Pg@local#2024", "p@ss#W0rd/77", "sunflower"])
async def test_only_the_password_of_an_address_is_masked(play, project, line, password):
    password = password.replace("/", "") if "smtp" in line else password
    write(project / ".env", line.format(password))

    run = await play(read(".env"))

    assert MASK.sub("{}", run.results[0].text) == f"1│{line}"


async def test_a_copy_as_the_example_or_a_new_name_reveals_nothing(play, project, api):
    for name in (".env", ".env.example"):
        write(project / name, "DB_PASSWORD=Winter2024!\n")
    write(project / ".env.local", "SMTP_PASSWORD=butterfly\n")

    await play("cat .env; sed 's/=/: /' .env.local", "sed -i s/PASSWORD/LOGIN/ .env.local; cat .env.local")

    assert not leaked(sent(api), "Winter2024!", "butterfly")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
async def test_a_file_counts_however_it_was_saved(play, project, api, encoding):
    write(project / ".env", "DB_PASSWORD=pä55-wört-9\r\nPORT=1\r\n".encode(encoding))

    run = await play(read(".env"))

    assert MASK.sub("M", run.results[0].text).startswith("1│DB_PASSWORD=M\n2│PORT=1")


async def test_variables_and_robotas_own_key_are_masked_and_programs_still_get_them(
    play, project, api, monkeypatch
):
    password, own = 'p@ss"w\\ord/77', dummy(2)
    monkeypatch.setenv("PGPASSWORD", password)
    monkeypatch.setenv("CACHE", f"redis://:{KEY}@cache")
    monkeypatch.setenv("ANTHROPIC_API_KEY", own)
    write(project / "notes", f"{own} {json.dumps(password)} {quote(password, '')} {password!r}")

    run = await play("echo $PGPASSWORD $CACHE; printenv PGPASSWORD > got", read("notes"))

    assert MASK.sub("M", run.results[0].text).strip() == "M redis://:M@cache"
    assert MASK.sub("M", run.results[1].text) == "1│M \"M\" M 'M'"
    assert (project / "got").read_text() == f"{password}\n"


async def test_ordinary_words_and_placeholders_stay(play, project, api):
    write(
        project / ".env.example",
        "API_KEY=put-the-key-from-the-dashboard\nDB_PASSWORD=\nSALT_KEY=dev-only-123\n",
    )
    write(
        project / ".env",
        "API_KEY=put-the-key-from-the-dashboard\nDB_PASSWORD=postgres\nSALT_KEY=dev-only-123\nPIN_SECRET=1234\n"
        "MODEL=large-2-turbo-20240101\nSESSION_SECRET=authentication\nDB=mysql://root:secret@db/x\n",
    )
    source = (
        'URL = "postgres://postgres@db"  # postgres, authentication, secret, 1234\n'
        'KEY = get("API_KEY", "put-the-key-from-the-dashboard") or "dev-only-123", "large-2-turbo-20240101"\n'
    )
    write(project / "app.py", source)

    run = await play("cat app.py", "cat .env")

    assert run.results[0].text.strip() == source.strip()
    assert [line for line in MASK.sub("?", run.results[1].text).split() if "?" in line] == [
        "DB_PASSWORD=?",
        "PIN_SECRET=?",
        "SESSION_SECRET=?",
        "DB=mysql://root:?@db/x",
    ]


async def test_a_denied_file_is_masked_but_not_the_lines_that_it_shares(play, project, api):
    write(project / "private/plan.py", "from django.db import models\nWe buy Initech in March.\n")
    write(project / "app.py", "from django.db import models\n")

    run = await play(
        hidden("cat private/plan.py; cp private/plan.py copy.txt"),
        read("copy.txt"),
        read("app.py"),
        deny=["Read(/private/**)"],
    )

    assert "Initech" not in sent(api)
    assert run.results[2].text == "1│from django.db import models"


async def test_every_value_of_a_denied_env_file_is_masked(play, project, api):
    write(project / ".env", f"CUSTOMER=Initech\nPLAN='buy them in March'\nSMTP=Summer2024!\nA_KEY={KEY}\n")

    run = await play(hidden("cat .env; . ./.env; echo $PLAN $SMTP $A_KEY"), deny=["Read(.env)"])

    assert MASK.sub("M", run.results[0].text).split() == [
        "CUSTOMER=M",
        "PLAN='M'",
        "SMTP=M",
        "A_KEY=M",
        *"MMM",
    ]


async def test_a_tree_too_large_to_search_is_reported_and_its_top_still_counts(
    play, project, api, monkeypatch
):
    monkeypatch.setattr(files, "MAX_ENTRIES", 5)
    for name in range(9):
        write(project / f"{name}/a/b", "")
    write(project / ".env", f"A={KEY}\n")

    run = await play("cat .env")

    assert "secrets.files" in run.said and not leaked(sent(api), KEY)


async def test_too_much_private_text_is_reported(play, project):
    for name in "abc":
        write(project / f"private/{name}.txt", "one long line of a report\n" * 35_000)

    run = await play(deny=["Read(/private/**)"])

    assert sum("1 MB" in notice for notice in run.notices) == 1


@pytest.mark.parametrize("folders", [0, 150])
async def test_files_that_appear_or_change_are_noticed_and_nothing_is_forgotten(play, project, api, folders):
    for number in range(folders):
        (project / str(number)).mkdir()
    old, new, made = dummy(3), dummy(4), dummy(5)
    write(project / ".env", f"A={old}\n")

    def the_user_saves(request):
        write(project / ".env", f"A={new}\n")
        write(project / "log", f"{old} {new}")
        return read("log")

    await play(the_user_saves, "true", "mkdir -p a/b", hidden(f"echo B={made} > a/b/.env; echo {made}"))

    assert not leaked(sent(api), old, new, made)


async def test_another_projects_file_is_known_once_it_is_read(play, home, api):
    write(home / "other/.env", "DB_PASSWORD=hunter2!x\n")

    await play(read(home / "other/.env"))

    assert "DB_PASSWORD=[masked:" in sent(api) and "hunter2" not in sent(api)


async def test_no_part_of_a_private_key_is_sent(play, project, api):
    key, lines = private_key(1)
    pasted, pasted_lines = private_key(2)
    write(project / "certs/server.key", key)
    write(project / "config.json", json.dumps({"key": pasted}))
    write(project / "config.yml", "key: |\n" + "".join(f"  {line}\n" for line in pasted.splitlines()))

    run = await play("tail -5 certs/server.key", read("config.json"), read("config.yml"), "cat config.yml")

    assert not leaked(sent(api), *lines, *pasted_lines)
    assert f"{len(pasted_lines) + 3}│  -----END" in run.results[2].text


async def test_settings_add_files_without_trust_and_reveal_only_with_it(play, project, api):
    other, listed, fixture = dummy(6), dummy(7), "ghp_" + dummy(8, 36)
    write(project / ".env", f"A_TOKEN={KEY}\nB_TOKEN={other}\n")
    write(project / "conf/prod.cfg", f"{listed}\n")
    write(project / "fixtures/tokens.txt", f"{fixture}\n")
    settings = {"secrets": {"files": ["conf/*.cfg"], "reveal": ["A_TOKEN", "fixtures/"]}}
    write(project / ".robota/settings.json", json.dumps(settings))
    show = "cat .env conf/* fixtures/*"

    await play(show)
    assert not leaked(sent(api), KEY, other, listed, fixture)

    await play(show, trust=True)
    assert leaked(sent(api), KEY, other, listed, fixture) == [KEY, fixture]


def test_a_malformed_pattern_is_a_usage_error(robota, project, api):
    write(project / ".robota/settings.json", '{"secrets": {"files": ["!a"]}}')

    done = robota("-p", "hi")

    assert done.returncode == 2 and "secrets.files" in done.stderr and not api.requests


@pytest.mark.parametrize(
    "token",
    [
        "ghp_" + dummy(1, 36),
        "sk-ant-api03-" + dummy(2, 90),
        "sk-proj-" + dummy(3, 48),
        "sk_live_" + dummy(4, 24),
        "AKIA" + dummy(5, 16, "ABCDEFGHJKLMNPQRSTUVW234567"),
        "xoxb-1029384756-" + dummy(6, 24),
        "AIza" + dummy(7, 35),
        f"eyJ{dummy(8, 20)}.eyJ{dummy(9, 40)}.{dummy(10, 43)}",
    ],
)
@pytest.mark.parametrize("around", ["{}", 'key = "{}";', "Bearer {}\n", '"a\\n{}"', "é={}&b"])
def test_a_token_is_known_by_its_shape(token, around):
    assert MASK.sub("M", Masker().mask(around.format(token))) == around.format("M")


def test_a_constant_with_a_random_value_is_masked():
    assert MASK.sub("M", Masker().mask(f"const API_KEY = '{KEY}';")) == "const API_KEY = 'M';"


@pytest.mark.parametrize(
    "text",
    [
        "sk-ant-api03-" + "x" * 40,
        "ghp_your_personal_access_token_goes_here",
        "AKIA" + "IOSFODNN7EXAMPLE",
        "task-" + dummy(1, 40),
        ".sk-fading-circle-with-a-very-long-class-name-2",
        "https://user:password@example.com postgres://u:${PASSWORD}@h",
        'if line.startswith("-----BEGIN PRIVATE ' + 'KEY-----"):\n    return parse(line)',
        "CACHE_KEY=build_cache_key_for_the_module(name)",
        f"commit {dummy(2, 40, '0123456789abcdef')}",
    ],
)
def test_what_only_resembles_a_token_stays(text):
    assert Masker().mask(text) == text
