import pytest

from tests.support import write


@pytest.fixture
def user(home):
    return lambda content: write(home / ".robota/settings.json", content)


@pytest.fixture
def shared(project):
    return lambda content: write(project / ".robota/settings.json", content)


@pytest.fixture
def local(project):
    return lambda content: write(project / ".robota/settings.local.json", content)
