import asyncio
import os
import re
import shutil
import signal
import subprocess
import time
import tracemalloc
from pathlib import Path

import pexpect
import pytest

from robota.core.errors import UsageError
from robota.execution.process.output import MAX_LOG_BYTES
from tests.execution.process.broods import BROOD, living, processes, program, until
from tests.execution.process.wrapping import Wrapping
from tests.support import git, wait_until


@pytest.mark.parametrize(
    ("command", "text", "failed"),
    [
        ("echo out; echo err >&2; echo out", "out\nerr\nout", False),
        ("true", "(no output)", False),
        ("echo why; exit 3", "why\nExit code 3", True),
        ("yes | head -1", "y", False),
        ("cat; read line || echo nothing", "nothing", False),
        ("echo late > >(cat)", "late", False),
        (r"printf '\033[4mred\033]0;title\a \xff\0ok\r\n'", "red \ufffdok", False),
        (r"printf 'get 1%%\rget 50%%\rget 100%%\rdone\n'", "get 100%\ndone", False),
    ],
)
async def test_a_result_is_the_plain_output_and_how_the_command_ended(call, command, text, failed):
    result = await call("Bash", command=command)
    assert (result.text, result.is_error) == (text, failed)


async def test_a_command_that_signals_its_own_group_hurts_only_itself(call):
    assert (await call("Bash", command="kill 0")).text.startswith("Ended by signal 15")


@pytest.mark.parametrize("size", [10, 300_000])
async def test_real_bash_gets_exactly_the_approved_text(call, work, size):
    call.workspace.environment = {**os.environ, "SHELL": "/usr/bin/fish"}
    body = "a != b $x `y` \\n 'é' \\\n" + "x" * size + "\n"
    command = f"  printf %s \"$BASH_EXECUTION_STRING\" >text; cat; cat >out <<'EOF'\n{body}EOF\n\n"
    assert (await call("Bash", command=command)).text == "(no output)"
    assert ((work / "text").read_text(), (work / "out").read_text()) == (command, body)


async def test_a_command_gets_the_workspace_environment_and_nothing_of_robotas(call, work, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    (work / ".env").write_text("DATABASE_URL=development\n")
    call.workspace.environment = {"PATH": "/usr/bin:/bin", "VIRTUAL_ENV": "/mine", "GPG_TTY": "/dev/pts/9"}
    variables = dict(line.split("=", 1) for line in (await call("Bash", command="env")).text.splitlines())
    assert (variables["PATH"], variables["VIRTUAL_ENV"]) == ("/usr/bin:/bin", "/mine")
    assert not {"ANTHROPIC_API_KEY", "DATABASE_URL", "GPG_TTY", "LC_CTYPE", "PYTHONPATH"} & set(variables)


async def test_git_does_not_wait_for_an_editor(call, work):
    git(work, "init", "-q")
    git(work, "config", "core.editor", "sleep 600 #")
    assert "empty commit message" in (await call("Bash", command="git commit --allow-empty")).text


def test_a_command_cannot_open_the_terminal(tmp_path):
    argv = program(tmp_path, "(: </dev/tty) 2>/dev/null && echo grabbed || echo detached")
    assert pexpect.spawn(argv[0], argv[1:], timeout=60).read().strip() == b"detached"


async def test_cd_never_persists(call, work):
    (work / "sub").mkdir()
    assert (await call("Bash", command="pwd; cd /", workingDirectory="sub")).text == str(work / "sub")
    assert (await call("Bash", command="pwd")).text == str(work)
    assert "not a directory" in (await call("Bash", command="pwd", workingDirectory="gone")).text


async def test_a_deleted_working_directory_falls_back_to_the_root_with_a_notice(call, work):
    call.workspace.cwd = work / "gone"
    notice, output = (await call("Bash", command="pwd")).text.splitlines()
    assert "no longer exists" in notice and output == str(work)


async def test_a_timeout_keeps_the_output_and_leaves_no_process(call, work):
    result = await call("Bash", command=f"{BROOD}; echo partial; sleep 600", timeout=1500)
    assert (
        result.is_error and result.text.startswith("partial\n") and "Timed out after 1,500 ms" in result.text
    )
    assert not living(work) and not call.workspace.jobs.list()


async def test_an_abort_leaves_no_process_and_lets_the_command_tidy_up(call, work):
    task = asyncio.create_task(call("Bash", command=f"trap 'touch tidied' EXIT; {BROOD}; wait"))
    await until((work / "ready").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not living(work) and (work / "tidied").exists()


async def test_a_child_that_holds_the_pipe_becomes_a_job_that_ends_with_the_session(call, work):
    later = "(until [ -e go ]; do sleep 0.02; done; echo later) &"
    result = await call("Bash", command=f"{BROOD}; {later} echo ok")
    (job,) = call.workspace.jobs.list()
    assert not result.is_error and result.text.startswith("ok\n") and str(job.log) in result.text
    assert job.running and job.pid in processes()
    (work / "go").touch()
    await until(lambda: job.log.read_text() == "ok\nlater\n")
    await call.workspace.jobs.close()
    assert not living(work)


async def test_a_background_command_can_be_read_listed_and_stopped(call):
    jobs = call.workspace.jobs
    result = await call("Bash", command="echo up; sleep 600", run_in_background=True)
    (job,) = jobs.list()
    assert f"pid {job.pid}" in result.text and (job.id, job.command) == (1, "echo up; sleep 600")
    await until(job.log.read_text)
    assert (await call("Read", filePath=str(job.log))).text == "1│up"
    await jobs.stop(1)
    assert not jobs.list()[0].running and job.pid not in processes()
    with pytest.raises(UsageError, match="no job 2"):
        await jobs.stop(2)


async def test_the_log_of_a_job_says_how_it_ended(call):
    await call("Bash", command="exit 7", background=True)
    await until(lambda: "Exit code 7" in call.workspace.jobs.list()[0].log.read_text())


@pytest.mark.parametrize("last", [12_000, 200_000])
async def test_long_output_keeps_both_ends_and_says_where_the_rest_is(call, last):
    text = (await call("Bash", command=f"seq {last}")).text
    head, log, tail = re.fullmatch(r"(.*)\n\[About .* Grep (\S+) for all of it.\]\n(.*)", text, re.S).groups()
    everything = "".join(f"{n}\n" for n in range(1, last + 1))
    assert everything.startswith(f"{head}\n") and everything.endswith(f"\n{tail}\n")
    assert Path(log).read_text() == everything


async def test_a_flood_costs_bounded_memory_disk_and_updates(call):
    updates, clock = [], asyncio.get_running_loop().time
    start = clock()
    tracemalloc.start()
    command = "echo first; yes 😀😀😀 | head -c 130000000; echo last"
    result = await call("Bash", command=command, on_output=updates.append)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    (log,) = call.workspace.scratch.iterdir()
    assert result.text.startswith("first\n") and result.text.endswith("last") and "\ufffd" not in result.text
    assert peak < 5_000_000
    assert log.stat().st_size < MAX_LOG_BYTES + 200_000 and log.read_bytes().endswith(b"last\n")
    assert len(updates) <= (clock() - start) * 10 + 2 and max(map(len, updates)) < 9_000


async def test_output_that_cannot_be_saved_does_not_fail_the_command(call):
    call.workspace.scratch.write_text("a file in the way")
    result = await call("Bash", command="seq 100000")
    assert not result.is_error and "could not be saved" in result.text and result.text.endswith("100000")


async def test_live_output_is_clean_even_when_a_sequence_arrives_in_halves(call, work):
    updates = []

    def listen(text):
        updates.append(text)
        (work / "go").touch()

    command = r"printf 'a\033[3'; until [ -e go ]; do sleep 0.02; done; printf '1mb\n'"
    await call("Bash", command=command, on_output=listen)
    assert updates == ["a", "b\n"]


@pytest.mark.parametrize("padding", [0, 200_000])
async def test_a_confined_command_runs_inside_the_sandbox(call, work, padding):
    def confine(argv, directory):
        mounts = ["--ro-bind", "/", "/", "--tmpfs", "/tmp", "--ro-bind", str(work), str(work)]
        return ["bwrap", *mounts, "--dev", "/dev", "--die-with-parent", "--chdir", str(directory), *argv]

    if not shutil.which("bwrap") or subprocess.run(confine(["true"], work), capture_output=True).returncode:
        pytest.skip("bubblewrap is missing, or may not make namespaces here")
    result = await call("Bash", command="touch file #" + "x" * padding, confine=Wrapping(confine))
    assert "Read-only file system" in result.text and not (work / "file").exists()


async def test_a_missing_sandbox_never_means_running_bare(call, work):
    result = await call(
        "Bash", command="touch file", confine=Wrapping(lambda argv, _: ["no-such-sandbox", *argv])
    )
    assert "could not be started" in result.text and not (work / "file").exists()


def test_a_command_keeps_its_accents_in_an_ascii_locale(tmp_path):
    argv = program(tmp_path, "")
    argv[2] = argv[2].replace("sys.argv[2]", ascii("printf café >out"))
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run(argv, env={**os.environ, **locale}, check=True, capture_output=True)
    assert (tmp_path / "work" / "out").read_bytes() == "café".encode()


@pytest.mark.parametrize("work_left", ["true", "seq 100000"])  # the second waits for robota to take it
def test_time_spent_suspended_does_not_count_towards_the_timeout(tmp_path, work_left):
    work = tmp_path / "work"
    argv = program(tmp_path, f"touch ready; until [ -e go ]; do sleep 0.02; done; {work_left}; echo fine")
    argv[2] = argv[2].replace("sys.argv[2]", "sys.argv[2], timeout=2000")
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as parent:
        wait_until((work / "ready").exists)
        parent.send_signal(signal.SIGSTOP)
        (work / "go").touch()
        time.sleep(2.2)
        parent.send_signal(signal.SIGCONT)
        assert parent.communicate()[0].endswith("fine\n")
