"""What a command can do under real bubblewrap."""

import asyncio
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from robota.engine.policy import Policy
from robota.engine.sandboxing import Sandboxing, confinement
from robota.engine.secrets import Secrets
from robota.execution.sandbox.backend import CommandResult, HostRules
from robota.execution.sandbox.choosing import pick_backend
from robota.execution.sandbox.findings import BlockedPath, BlockedPort
from robota.settings.load import load_settings
from robota.system.paths import data_dir
from robota.tools.toolbox import built_in
from tests.support import git, write

pytestmark = pytest.mark.usefixtures("bubblewrap")


class Shell:
    def __init__(self, cwd):
        self.settings = load_settings(cwd)
        self.sandbox = pick_backend()
        self.policy = Policy(self.settings, built_in().kinds, Sandboxing(self.sandbox), Secrets(print))
        self.sandbox.check(self.policy.gate.workspace)

    def argv(self, script, mode="default"):
        self.policy.mode = self.settings.modes[mode]
        reach = confinement(self.policy.gate, self.settings, self.policy.mode)
        self.last_run = self.sandbox.new_run(reach, HostRules(pytest.fail, lambda *_: False, pytest.fail))
        asyncio.run(self.last_run.start())
        return self.last_run.wrap(["bash", "-c", script], self.settings.cwd)

    def run(self, script, mode="default"):
        """The output, which is first shown to come from a sandbox that started."""
        done = subprocess.run(self.argv(f"echo started; {script}", mode), capture_output=True, text=True)
        asyncio.run(self.last_run.finish())
        assert done.stdout.startswith("started\n"), done.stderr
        return done.stdout.removeprefix("started\n")

    def report(self, script):
        result = CommandResult(script, self.settings.cwd, self.run(f"({script}) 2>&1"), failed=True)
        return asyncio.run(self.last_run.report(result))

    def can(self, script):
        return self.run(f"({script}) >/dev/null && echo yes") == "yes\n"


@pytest.fixture
def shell(project, home):
    opened = []

    def start(cwd=project, **settings):
        write(home / ".robota/settings.json", settings)
        opened.append(Shell(cwd))
        return opened[-1]

    yield start
    for each in opened:
        each.sandbox.close()


def names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_only_the_workspace_and_a_private_tmp_are_writable(shell, project, home, tmp_path):
    added = write(tmp_path / "added/file", "").parent
    sh = shell(permissions={"additionalDirectories": [str(added)]})

    assert sh.can(f"touch here {added}/there && echo kept > /tmp/{tmp_path.name}.note")
    assert not sh.can("touch /usr/file")
    assert sh.can("touch ~/file") and not (home / "file").exists()
    assert (project / "here").exists() and (added / "there").exists()
    assert sh.run(f"cat $TMPDIR/{tmp_path.name}.note") == "kept\n"
    assert not Path(f"/tmp/{tmp_path.name}.note").exists()
    sh.sandbox.close()
    assert not list(data_dir().rglob("*.note"))


@pytest.mark.parametrize(
    "script",
    [
        "touch .git/hooks/pre-commit",
        "mv .git moved",
        "mkdir -p .robota && touch .robota/settings.json",
        "rmdir .claude",
        "touch vendor/lib/.git/hooks/pre-commit",
        "mv vendor moved",
        "mv vendor/lib vendor/moved",
        "echo x >> scripts/hook",
    ],
)
def test_protected_paths_cannot_be_changed_created_or_moved_aside(shell, project, script):
    git(project, "init", "-q", "vendor/lib")
    (project / ".git/hooks/pre-push").symlink_to(write(project / "scripts/hook", ""))
    sh = shell()

    assert not sh.can(script)
    assert sh.can("touch vendor/lib/file scripts/other && git status")


def test_a_git_file_and_the_directory_that_it_names_are_protected(shell, tmp_path):
    root = tmp_path.resolve() / "split"
    root.mkdir()
    git(root, "init", "-q", "--separate-git-dir", "store")
    sh = shell(root)

    assert not sh.can("echo 'gitdir: other' > .git")
    assert not sh.can("rm .git")
    assert not sh.can("touch store/hooks/pre-commit")


def test_a_protected_link_can_be_neither_replaced_nor_written_through(shell, project):
    write(project / "config/claude/settings.json", "{}")
    (project / ".claude").symlink_to("config/claude")
    sh = shell()

    assert not sh.can("rm .claude")
    assert not sh.can("touch config/claude/settings.json")
    assert sh.can("touch config/other")


def test_a_workspace_that_holds_the_home_directory_leaves_start_up_files_alone(shell, home):
    write(home / "notes/a.txt", "")
    sh = shell(home.resolve())
    data_dir().mkdir(parents=True, exist_ok=True)
    before = names(home)

    assert sh.can("touch notes/b.txt")
    assert not sh.can("touch .bash_profile")
    assert not sh.can("echo >> .gitconfig")
    assert names(home) == before


def test_placeholders_stay_until_the_last_robota_leaves_and_git_never_sees_them(shell, project):
    first, second = shell(), shell()
    first.run("true")
    script = "echo started; read; mkdir -p .robota; touch .robota/settings.json"
    with subprocess.Popen(second.argv(script), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        assert running.stdout.readline() == b"started\n"
        first.sandbox.close()
        running.communicate(b"\n")

    assert running.returncode == 1
    assert git(project, "status", "--porcelain", "--ignored") == ""
    second.sandbox.close()
    assert names(project) == [".git"]


def test_the_users_own_directories_and_a_placeholder_that_came_into_use_are_kept(shell, project):
    (project / ".claude").mkdir()
    sh = shell()
    sh.run("true")
    write(project / ".robota/settings.local.json", "{}")

    sh.sandbox.close()

    assert names(project) == [".claude", ".git", ".robota"]


def test_denied_files_are_masked_by_every_name_and_cannot_be_moved_into_view(shell, project, home):
    for path in (project / ".env", project / "app/keys/id.pem", project / "secrets/a", home / ".ssh/id"):
        write(path, "hush")
    (project / "link").symlink_to(".env")
    sh = shell(permissions={"deny": ["Read(.env)", "Read(*.pem)", "Read(secrets/**)", "Read(~/.ssh/**)"]})
    write(project / "later/.env", "hush")

    sh.run("mv app moved; mv later moved; ln .env hard; echo lost > .env; touch secrets/new")

    assert sh.run("cat .env link hard ~/.ssh/id; grep -r hush .") == ""
    assert (project / ".env").read_text() == "hush" and names(project / "secrets") == ["a"]


def test_a_file_that_may_not_be_edited_is_read_only(shell, project):
    write(project / "app/poetry.lock", "pinned")
    sh = shell(permissions={"deny": ["Edit(*.lock)"]})

    assert sh.run("echo x > app/poetry.lock; rm app/poetry.lock; cat app/poetry.lock") == "pinned"


def test_a_modes_own_denials_are_masked_in_that_mode(shell, project):
    write(project / "notes.txt", "hush")
    sh = shell(modes={"plan": {"deny": ["Read(notes.txt)"]}})

    assert (sh.run("cat notes.txt"), sh.run("cat notes.txt", "plan")) == ("hush", "")


def test_robotas_credentials_and_sessions_are_masked(shell, project):
    write(project / ".env", "ANTHROPIC_API_KEY=hush")
    write(data_dir() / "sessions/a/entries.jsonl", "hush")
    sh = shell(provider={"apiKey": "hush"})

    assert sh.run("grep -rl hush . ~") == ""
    assert sh.can("cat ~/.gitconfig")


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_there_only_if_allowed(shell, port, network):
    assert shell(sandbox={"network": network}).can(f"exec 3<>/dev/tcp/127.0.0.1/{port}") is network


def test_sockets_outside_the_workspace_are_out_of_reach(shell, home):
    connect = f"{sys.executable} -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{home}/s\")'"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(home / "s"))
        listener.listen()
        subprocess.run(connect, shell=True, check=True)
        sh = shell()

        assert sh.can(f"{sys.executable} -c pass") and not sh.can(connect)
    assert sh.run("stat -c %d /run") != f"{Path('/run').stat().st_dev}\n"


def test_a_command_has_no_capabilities_even_as_root(shell):
    assert shell().run("grep CapEff /proc/self/status").split() == ["CapEff:", "0" * 16]


def test_a_run_reports_each_closed_path_that_it_met_as_a_fact(shell, project, home):
    write(project / ".env", "hush")
    write(project / "poetry.lock", "")
    sh = shell(permissions={"deny": ["Read(.env)", "Edit(*.lock)"]})

    report = sh.report("cat .env; cat .env; touch poetry.lock .git/config /usr/file; cat absent.txt")

    assert [(type(each), each.path, each.cause) for each in report.blocked] == [
        (BlockedPath, project / ".env", "hidden"),
        (BlockedPath, project / "poetry.lock", "protected"),
        (BlockedPath, project / ".git/config", "git"),
        (BlockedPath, Path("/usr/file"), "outside the workspace"),
    ]
    assert report.findings == report.blocked


def test_a_run_reports_a_port_that_answers_only_outside(shell, port):
    [blocked] = shell().report(f"exec 3<>/dev/tcp/127.0.0.1/{port}").blocked
    assert (type(blocked), blocked.port) == (BlockedPort, port)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can work in another user's project")
def test_root_can_write_in_a_project_of_another_user_and_the_mounts_hold(shell, project, tmp_path):
    write(project / "theirs.txt", "old\n")
    write(project / ".env", "hush")
    write(added := tmp_path / "third/file", "hush").chmod(0o600)
    os.chown(added, 4321, 4321)
    subprocess.run(["chown", "-R", "1234:1234", project], check=True)
    sh = shell(permissions={"deny": ["Read(.env)"]}, sandbox={"read": [str(added)]})

    assert sh.can("echo new >> theirs.txt && mkdir build && chmod +x theirs.txt")
    assert not sh.can("touch .robota/settings.json") and sh.run(f"umount .env; cat .env {added}") == ""
