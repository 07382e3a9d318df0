"""The sandbox as a user meets it: through the installed command."""

import fcntl
import shlex
import subprocess
import sys

import pytest

from tests.fake_api import call, calls, reply, says, stalls
from tests.support import ROBOTA, git, wait_until, write


def python(code):
    return call("Bash", command=f"python -c {shlex.quote(code)}")


def test_a_one_liner_is_confined_while_tests_and_an_approved_commit_run(
    bubblewrap, robota, api, project, home, port
):
    write(project / ".env", "hush")
    write(project / "test_it.py", "def test_it(tmp_path):\n    (tmp_path / 'a').write_text('a')\n")
    rules = {"allow": ["Bash(git add *)", "Bash(git commit *)"], "deny": ["Read(.env)"]}
    write(home / ".robota/settings.json", {"permissions": rules, "sandbox": {"autoAllow": True}})
    confined = [
        python("open('/usr/outside', 'w')"),
        python("open('.git/hooks/pre-commit', 'w')"),
        python("print(open('.e' + 'nv').read())"),
        python(f"import socket; socket.create_connection(('127.0.0.1', {port}))"),
    ]
    working = ["python -m pytest -q", "git add test_it.py && git commit -m 'Add a test'"]
    api.script(reply(*confined, *(call("Bash", command=command) for command in working)), says("Done."))

    done = robota("-p", "go", "--sandbox", "--mode", "acceptEdits")

    *stopped, tested, committed = api.last_results
    assert done.returncode == 0
    reasons = ["Read-only file system"] * 2 + ["PermissionError", "ConnectionRefusedError"]
    assert [reason in result.text for reason, result in zip(reasons, stopped, strict=True)] == [True] * 4
    assert all("the user's sandbox" in result.text for result in stopped)
    assert "1 passed" in tested.text and not committed.is_error
    assert "Add a test" in git(project, "log")
    assert not (project / ".robota").exists() and not (project / ".claude").exists()


def test_children_die_with_robota_and_the_next_session_tidies_up(bubblewrap, robota, api, project, home):
    def is_free():
        with (project / "lock").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    hold = "setsid flock lock sh -c 'touch held; sleep 60' & wait"
    api.script(calls("Bash", command=hold, background=True), stalls())
    with subprocess.Popen(
        [ROBOTA, "-p", "go", "--sandbox", "--mode", "yolo"], stdin=subprocess.DEVNULL
    ) as run:
        try:
            wait_until(lambda: (project / "held").exists() and not api.steps)
            assert not is_free()
        finally:
            run.kill()
    wait_until(is_free, seconds=10)

    api.script(calls("Bash", command="touch again"), says("Done."))
    robota("-p", "go", "--sandbox", "--mode", "yolo")

    assert sorted(path.name for path in project.iterdir()) == [".git", "again", "held", "lock"]
    assert list(home.glob(".local/share/robota/tmp/*")) == []


@pytest.mark.skipif(sys.platform != "linux", reason="there is no bubblewrap to look for")
@pytest.mark.parametrize(
    ("script", "reason"),
    [(None, "not on PATH"), ("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1", "bwrap: No permissions")],
)
def test_robota_refuses_to_start_if_the_sandbox_is_unavailable(
    robota, api, project, home, monkeypatch, script, reason
):
    write(project / "bin/bwrap", "#!/bin/sh\n").chmod(0o755)  # a project's own does not count
    if script:
        write(home / "bin/bwrap", script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/bin:{home}/bin")

    done = robota("-p", "go", "--sandbox")

    assert done.returncode == 2 and reason in done.stderr and "Traceback" not in done.stderr
    assert api.requests == []


def test_permissions_check_refuses_a_name_for_a_private_address_as_the_proxy_does(robota):
    def verdict(*rules):
        call = ["WebFetch", "http://localhost:9/", "--mode", "auto", "--allowedTools", ",".join(rules)]
        return robota("permissions", "check", *call).stdout.split()[0]

    assert verdict("WebFetch(domain:localhost)") == "deny"
    assert verdict("WebFetch(domain:localhost)", "WebFetch(domain:127.0.0.1:9)") == "allow"
