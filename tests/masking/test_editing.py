"""A mask never reaches the disk."""

import re

import pytest

from robota.masking.masker import MASK
from robota.sessions.catalog import newest_session
from tests.fake_api import calls, says
from tests.masking.planting import dummy, leaked, sent
from tests.support import write

KEY, OTHER = dummy(1), dummy(2)
ENV = f"PORT=3000\nPAY_KEY={KEY}\nDB_PASSWORD=postgres\n"
READ = calls("Read", filePath=".env")


def as_read(api, number=0):
    """The text of an earlier Read, as a model would copy it."""
    blocks = (block for it in api.last_request["messages"] for block in it["content"])
    content = [block["content"] for block in blocks if block["type"] == "tool_result"][number]
    text = content if isinstance(content, str) else content[0]["text"]
    return re.sub(r"(?m)^\d+│", "", text) + "\n"


def mask(api):
    return MASK.search(as_read(api))[0]


@pytest.fixture(autouse=True)
def env(project):
    write(project / ".env", ENV)
    return project / ".env"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_write_keeps_the_real_values_and_the_user_sees_them(play, api, env, ending):
    write(env, ENV.replace("\n", ending).encode())

    run = await play(READ, lambda _: calls("Write", filePath=".env", content=as_read(api) + "DEBUG=1\n"))

    assert env.read_bytes().decode() == f"{ENV}DEBUG=1\n".replace("\n", ending)
    assert KEY in run.results[1].diff and not leaked(sent(api), KEY)


async def test_edit_may_quote_and_move_a_mask(play, api, env):
    def rename(_):
        return calls(
            "Edit", filePath=".env", oldString=f"PAY_KEY={mask(api)}", newString=f"A=1\nB='{mask(api)}'"
        )

    await play(READ, rename)

    assert env.read_text() == f"PORT=3000\nA=1\nB='{KEY}'\nDB_PASSWORD=postgres\n"


async def test_an_edit_cannot_reach_into_a_secret_or_hint_at_one(play, api, env):
    write(env, f"MODE=test\nPAY_KEY=pk_test_{KEY} # {'x' * 220}\n")

    run = await play(
        calls("Edit", filePath=".env", oldString="test", newString="live", replaceAll=True),
        calls("Edit", filePath=".env", oldString=f"PAY_KEY=a # {'x' * 220}", newString="b"),
    )

    assert env.read_text().startswith(f"MODE=live\nPAY_KEY=pk_test_{KEY} ")
    assert (
        run.results[1].is_error and MASK.search(run.results[1].text) and not leaked(sent(api), KEY, piece=5)
    )


@pytest.mark.parametrize(
    "attempt",
    [
        lambda mask: calls("Write", filePath="config.py", content=f"KEY = '{mask}'\n"),
        lambda mask: calls("Write", filePath=".env.example", content=f"PAY_KEY={mask}\n"),
        lambda mask: calls("Write", filePath=".env", content="PAY_KEY=[masked:PAY_KEY]\n"),
        lambda mask: calls("Write", filePath=".env", content="PAY_KEY=[masked:PAY_KEY:000000]\n"),
        lambda mask: calls("Edit", filePath=".env", oldString="3000", newString=mask[:-3]),
        lambda mask: calls("Bash", command=f"cat > .env <<E\nPAY_KEY={mask}\nE"),
    ],
)
async def test_a_mask_that_cannot_be_kept_is_refused(play, api, project, env, attempt):
    run = await play(READ, lambda _: attempt(mask(api)))

    assert run.results[1].is_error and "mask" in run.results[1].text
    assert env.read_text() == ENV and {it.name for it in project.iterdir()} == {".git", ".env"}


async def test_a_key_in_the_source_can_be_moved_to_a_file_for_secrets(play, api, project, env):
    token = "ghp_" + dummy(3, 36)
    write(project / "app.py", f"TOKEN = '{token}'\n")

    await play(
        calls("Read", filePath="app.py"),
        lambda _: calls("Edit", filePath="app.py", oldString=f"'{mask(api)}'", newString="env['TOKEN']"),
        lambda _: calls("Edit", filePath=".env", oldString="PORT", newString=f"TOKEN={mask(api)}\nPORT"),
    )

    assert env.read_text() == f"TOKEN={token}\n{ENV}"
    assert (project / "app.py").read_text() == "TOKEN = env['TOKEN']\n"


async def test_a_key_that_an_edit_took_out_can_be_put_back_after_a_resume(play, api, project, env):
    token = "ghp_" + dummy(3, 36)
    write(project / "app.py", f"TOKEN = '{token}'\n")
    await play(
        calls("Read", filePath="app.py"),
        lambda _: calls("Edit", filePath="app.py", oldString=f"'{mask(api)}'", newString="env['TOKEN']"),
    )

    move = calls("Edit", filePath=".env", oldString="PORT", newString=f"TOKEN={mask(api)}\nPORT")
    await play(move, resume=newest_session(project).id)

    assert env.read_text() == f"TOKEN={token}\n{ENV}"


def test_a_mask_means_the_same_after_a_resume(robota, api, project, env):
    write(project / "api/.env", f"PAY_KEY={OTHER}\n")
    api.script(READ, says("Read."))
    robota("-p", "look", "--mode", "yolo")
    api.script(calls("Write", filePath=".env", content=as_read(api).replace("3000", "80")), says("Done."))

    robota("-c", "-p", "change it", "--mode", "yolo")

    assert env.read_text() == ENV.replace("3000", "80")


@pytest.mark.parametrize("form", ["markdown", "json"])
async def test_an_export_holds_no_secret_even_of_a_file_that_has_gone(play, robota, project, env, form):
    await play(READ, calls("Edit", filePath=".env", oldString="3000", newString="80"))
    env.unlink()

    done = robota("sessions", "export", newest_session(project).id, "--format", form)

    assert "+PORT=80" in done.stdout and not leaked(done.stdout, KEY)


@pytest.mark.parametrize("typed", ["<robota>", "&lt;robota>"])
@pytest.mark.parametrize("more", ["", "An escape looks like &lt;robota> here.\n"])
async def test_a_file_that_holds_a_notes_tag_can_be_changed(play, api, project, typed, more):
    write(project / "notes.md", f"<robota>one</robota>\n{more}")

    await play(
        calls("Edit", filePath="notes.md", oldString=f"{typed}one", newString=f"{typed}two"),
        calls("Read", filePath="notes.md"),
        lambda _: calls("Write", filePath="notes.md", content=as_read(api, 1) + "end\n"),
    )

    assert (project / "notes.md").read_text() == f"<robota>two</robota>\n{more}end\n"
