from functools import partial

import pytest

from tests.execution.guard import scene


@pytest.fixture
def play(api, project):
    return partial(scene.play, api, project, deny=())
