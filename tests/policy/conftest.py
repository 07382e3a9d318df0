import subprocess
import sys

import pytest

from robota.cli import main
from tests.support import write


@pytest.fixture
def permissions(project, monkeypatch, capsys):
    """Runs `robota permissions` from its entry point, without the cost of a new process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["robota", "permissions", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def rules(home):
    """Writes the user's own settings, which need no trust."""
    return lambda **lists: write(home / ".robota/settings.json", {"permissions": lists})
