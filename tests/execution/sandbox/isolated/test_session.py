"""What the commands of one session share: a home and their processes. And what they are denied."""

import contextlib
import os
import socket
import struct
import threading
from pathlib import Path

import pytest

from robota.core.events import Notice
from robota.execution.process import disks
from robota.execution.sandbox.bubblewrap.namespaces import Namespaces
from robota.system import addresses
from tests.fake_api import call, calls, says
from tests.support import needs, write


def program(path, says):
    write(path, f"#!/bin/sh\necho {says}\n").chmod(0o755)


async def test_the_home_has_toolchains_and_caches_and_keeps_changes_to_itself(auto, home):
    write(home / ".cargo/registry/crate", "warm")
    write(home / ".cache/pypoetry/virtualenvs/app/pyvenv.cfg", "installed")
    write(home / "diary.txt", "hush")
    change = "echo changed > ~/.cargo/registry/crate; mkdir ~/.new-tool; echo state > ~/.new-tool/state"
    session = auto()

    warm, _, diary, written = await session.run(
        "cd; cat .cargo/registry/crate .cache/pypoetry/*/*/*", change, "cat ~/diary.txt", "echo 1 > ~/out.txt"
    )
    await session.engine.close()
    [later] = await auto().run("cd; cat .cargo/registry/crate .new-tool/state; git config --global user.name")

    assert warm.text == "warminstalled" and later.text == "changed\nstate\ntest"
    assert "hush" not in diary.text and "sandbox.read" in diary.text and "own home" in written.text
    assert (home / ".cargo/registry/crate").read_text() == "warm" and not (home / ".new-tool").exists()


async def test_what_the_user_installs_meanwhile_is_found_and_two_sessions_work_side_by_side(auto, home):
    write(home / ".cargo/bin/first", "")
    one, two = auto(), auto()
    [before] = await one.run("cd; .cargo/bin/tool")
    program(home / ".cargo/bin/tool", "new")

    after = [await session.run("cd; touch .cargo/bin/a && .cargo/bin/tool") for session in (one, two)]

    assert before.is_error and [result.text for [result] in after] == ["new", "new"]


async def test_without_overlays_toolchains_are_read_only_and_caches_start_empty(auto, home, monkeypatch):
    def ask(self, name, *arguments, real=Namespaces.ask):
        if name == "overlay":
            raise OSError("this kernel has none")
        return real(self, name, *arguments)

    monkeypatch.setattr(Namespaces, "ask", ask)
    program(home / ".cargo/bin/tool", "runs")
    write(home / ".cargo/registry/warm", "")

    [result] = await auto().run(
        "cd; cd .cargo; bin/tool; touch bin/a 2>&-; touch registry/cold; ls registry bin"
    )

    assert result.text.split() == ["runs", "bin:", "tool", "registry:", "cold"]


async def test_a_setting_shows_more_and_a_denial_still_hides(auto, home, tmp_path, monkeypatch):
    for name in ("sdk2/tool", "sdk2/key", ".cargo/registry/key", ".m2/settings.xml"):
        write(home / name, "hush" if name != "sdk2/tool" else "shown")
    write(tmp_path / "moved/registry/crate", "moved")
    monkeypatch.setenv("GOMODCACHE", str(tmp_path / "moved"))
    deny = ["Read(~/sdk2/key)", "Read(~/.cargo)", "Read(~/.m2/settings.xml)"]
    session = auto({"sandbox": {"read": ["~/sdk2"]}, "permissions": {"deny": deny}})

    [result] = await session.run(
        "cd; grep -rhs -e shown -e hush . ; touch $GOMODCACHE/a && cat $GOMODCACHE/*/*"
    )

    assert result.text == "shown\nmoved" and not (tmp_path / "moved/a").exists()


async def test_a_link_left_in_the_home_does_not_lead_robota_to_the_real_one(auto, home):
    write(home / "kept/pip/pip.conf", "the user's")
    session = auto()
    await session.run(
        f"cd; rm -r .config .gitconfig; ln -s {home}/kept .config; ln -s {home}/kept/new .gitconfig"
    )
    await session.engine.close()
    write(home / ".config/pip/pip.conf", "[global]\n")

    [result] = await auto().run("cd; cat .config/pip/pip.conf")

    assert result.text == "[global]" and (home / "kept/pip/pip.conf").read_text() == "the user's"
    assert not (home / "kept/new").exists()


async def test_a_copy_of_configuration_goes_with_its_original(auto, home):
    write(home / ".yarnrc", "registry=http://old.invalid\n")
    session = auto()
    [before] = await session.run("cd; cat .yarnrc")
    await session.engine.close()
    (home / ".yarnrc").unlink()

    [after] = await auto().run("cd; cat .yarnrc")

    assert "old.invalid" in before.text and after.is_error


async def test_gits_configuration_follows_its_includes_without_passwords(auto, home, project):
    write(home / "dotfiles/work", "[user]\nname = Work\n[http]\nextraHeader = Authorization: Bearer hush\n")
    write(home / "dotfiles/ignored", "*.log\n")
    write(
        home / ".gitconfig", "[include]\npath = ~/dotfiles/work\n[core]\nexcludesFile = ~/dotfiles/ignored\n"
    )

    [result] = await auto().run("git config -l; git check-ignore a.log")

    assert "user.name=Work" in result.text and result.text.endswith("a.log") and "hush" not in result.text


@pytest.mark.parametrize("place", ["/run", "tmp"])
async def test_a_path_entry_that_is_a_link_in_a_replaced_folder(auto, home, tmp_path, monkeypatch, place):
    if place == "/run" and os.listdir(place):
        pytest.skip("this needs an empty /run of its own, as test_isolated.py gives it")
    link = (tmp_path if place == "tmp" else Path(place)) / "fnm_multishells/1"
    program(home / "versions/20/bin/node", "twenty")
    link.parent.mkdir()
    (home / "default").symlink_to("versions/20")
    link.symlink_to(home / "default")
    monkeypatch.setenv("PATH", f"{link}/bin:{os.environ['PATH']}")

    assert (await auto().run("node --version"))[0].text == "twenty"


async def test_variables_that_look_secret_stay_outside_unless_passed(auto, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "hush")
    monkeypatch.setenv("DATABASE_URL", "postgres://app:hush@db.invalid/app")
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:hush@index.invalid/simple")
    monkeypatch.setenv("TEST_PASSWORD", "passed")
    session = auto({"sandbox": {"passEnv": ["TEST_*"]}})

    _, shown, failed, again = await session.run(
        call("Bash", command="sleep 60", background=True),
        "env; echo length ${#TEST_PASSWORD}; "
        "cat /proc/*/environ /proc/*/cmdline 2>&- | tr -d '\\0' | grep -c 'hu[s]h'; true",
        "exit 1",
        "exit 2",
    )

    assert "hush" not in shown.text and shown.text.endswith("\n0") and "length 6" in shown.text
    assert "PIP_INDEX_URL=https://index.invalid/simple" in shown.text
    assert "ACME_TOKEN" in failed.text and "DATABASE_URL" in failed.text and "TOKEN" not in again.text


@needs("pgrep", "setsid")
async def test_commands_can_end_each_others_processes(auto):
    session = auto()
    job, *_ = await session.run(
        call("Bash", command="sleep 61; true", background=True),
        "setsid sh -c 'echo $$ > pid; exec sleep 62' >/dev/null 2>&1 & until [ -s pid ]; do sleep 0.01; done",
        "sleep 63 &",
    )
    assert session.engine.view.jobs == 3

    ended = await session.run(
        f"{job.text.split('`')[1]} && kill $(cat pid) && echo ok", "pkill -f 'sleep 63'"
    )
    await session.until(Notice, 3)
    [left] = await session.run("kill -9 1; pgrep -c sleep; cat /proc/self/oom_score_adj")

    assert not any(each.is_error for each in ended) and left.text == "0\n1000"
    assert session.engine.view.jobs == 0


@needs("pgrep", "setsid")
async def test_a_time_limit_ends_a_commands_daemons_and_no_others(auto):
    _, stopped, left = await auto().run(
        "(setsid sleep 61 &)",
        call("Bash", command="(setsid unshare -U sleep 62 &); sleep 63", timeout=700),
        "pgrep -a sleep",
    )

    assert "Timed out" in stopped.text and left.text.split()[1:] == ["sleep", "61"]


async def test_a_command_is_stopped_before_it_fills_the_disk(auto, project, monkeypatch):
    def free_on_a_small_disk(folder):
        return 2_000_000 - sum(path.stat().st_size for path in project.glob("big"))

    monkeypatch.setattr(disks, "_free", free_on_a_small_disk)

    [result] = await auto().run("for n in $(seq 500); do head -c 100000 /dev/zero >> big; sleep 0.02; done")

    assert result.is_error and "filling up" in result.text and (project / "big").stat().st_size < 50_000_000


@needs("curl")
async def test_each_refused_host_and_each_denied_write_is_a_logged_denial(auto, api, project, monkeypatch):
    async def look_up(name, port):
        return ["127.0.0.3"]

    monkeypatch.setattr(addresses, "look_up", look_up)
    write(project / "kept.lock", "pinned")
    write(project / "change.sh", "echo x > kept.lock; true")
    deny = ["WebFetch(domain:denied.invalid)", "Edit(*.lock)"]
    session = auto({"permissions": {"allow": ["WebFetch(domain:inner.invalid)"], "deny": deny}})
    urls = [f"http://{name}.invalid" for name in ("denied", "unnamed", "inner")]
    api.script(
        calls("Bash", command=f"curl -s {' '.join(urls * 2)}"),
        calls("Bash", command="sh change.sh"),
        says("."),
    )

    end = await session.ask()

    assert [each.input.get("url", "").removesuffix(":80") for each in end.denials] == [*urls, ""]
    assert "deny rule Edit(*.lock)" in api.last_results[0].text and api.last_results[0].is_error
    log = "".join(
        path.read_text() for path in project.parent.glob("home/.local/share/robota/sessions/*/*.jsonl")
    )
    verdicts = [line for line in log.splitlines() if '"WebFetch"' in line and '"outcome"' in line]
    assert len(verdicts) == 3


async def test_a_program_that_goes_round_the_proxy_is_told_so(auto):
    [result] = await auto().run("exec 3<>/dev/tcp/192.0.2.1/22")
    assert "only through its HTTP proxy" in result.text


@pytest.fixture
def peer():
    """A server that hands each connection to a function, and never closes one itself."""
    kept = []
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as listener:

        def start(greet):
            def serve():
                with contextlib.suppress(OSError):
                    while True:
                        kept.append(listener.accept()[0])
                        greet(kept[-1])

            threading.Thread(target=serve, daemon=True).start()
            return listener.getsockname()[1]

        yield start
        listener.shutdown(socket.SHUT_RDWR)
    for each in kept:
        each.close()


async def test_connections_to_a_peer_that_never_closes_are_not_kept(auto, peer):
    def descriptors():
        return len(os.listdir("/proc/self/fd"))

    port = peer(lambda connection: connection.send(b"\n"))
    session = auto({"permissions": {"allow": [f"WebFetch(domain:127.0.0.1:{port})"]}})
    await session.run(call("Bash", command="sleep 60", background=True))
    before = descriptors()

    [result] = await session.run(f"for n in $(seq 300); do read </dev/tcp/127.0.0.1/{port} || exit; done")

    assert not result.is_error and descriptors() - before < 300 + 150  # the peer's own are counted too


async def test_a_peers_reset_arrives_as_a_reset(auto, peer):
    def reset(connection):
        connection.recv(1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()

    port = peer(reset)
    session = auto({"permissions": {"allow": [f"WebFetch(domain:127.0.0.1:{port})"]}})

    [result] = await session.run(f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf x >&3; cat <&3")

    assert result.is_error and "reset by peer" in result.text
