import re

from tests.support import write


def test_the_demo_runs_by_itself_without_the_sdk_or_anything_of_the_users(robota, home, project, monkeypatch):
    write(home / ".robota/settings.json", "{ broken")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    before = sorted(project.parent.rglob("*"))
    done = robota("demo")
    assert done.returncode == 0
    steps = ["scripted", r"✗ Bash python3 -m unittest  exit 1", r"✗ Bash rm .* denied", r"Allow\? \[y/N\] y"]
    steps += [r"✓ Edit stats.py", r"✓ Bash python3 -m unittest", "OK", "passes"]
    assert re.search(".*".join(steps), done.stdout, re.DOTALL), done.stdout
    assert "earlier lines\n" in done.stdout  # and no key, which a pipe could not press
    assert re.search(r"\| +robota.assemble$", done.stderr, re.MULTILINE)
    assert not re.search(r"\| +anthropic\b", done.stderr)
    assert sorted(project.parent.rglob("*")) == before


def test_a_no_in_the_demo_gets_an_honest_ending(launch):
    tty = launch("demo")
    tty.answer("Allow? [y/N]", "n")
    assert tty.exit_code() == 0
    assert "still fails" in tty.text and "passes" not in tty.text
