import pytest

from tests.execution.guard.sequences import Sequence


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("mode", ["yolo", "acceptEdits", "auto"])
def test_random_writers_never_change_what_random_rules_deny(project, api, request, mode, seed):
    if mode == "auto":
        request.getfixturevalue("bubblewrap")
    sequence = Sequence(seed, mode, project, api)

    sequence.play()

    assert sequence.faults == []
