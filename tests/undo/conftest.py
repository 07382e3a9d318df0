from unittest.mock import Mock

import pytest

from robota.execution.changes import tree
from tests.undo.harness import Player


@pytest.fixture
def session(project):
    player = Player(project)
    yield player
    player.close()


@pytest.fixture(params=["scan", "journal"])
def either_way(request, monkeypatch):
    """The kernel reports what changed, except on other systems and on shared disks."""
    monkeypatch.setattr(tree, "SCAN_SHARE", 1e-9)  # or scans would hide what the journal gets wrong
    if request.param == "scan":
        monkeypatch.setattr(tree, "Journal", Mock(side_effect=OSError))
