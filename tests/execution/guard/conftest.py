from functools import partial

import pytest

from tests.execution.guard import scene


@pytest.fixture
def root(project):
    return scene.furnish(project)


@pytest.fixture
def play(api, root):
    return partial(scene.play, api, root)
