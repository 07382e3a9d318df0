import pytest

from tests.repl.driver import Tty


@pytest.fixture
def launch(project, api):
    """Starts robota in a terminal."""
    started = []

    def start(*arguments, **options):
        started.append(Tty(*arguments, **options))
        return started[-1]

    yield start
    for tty in started:
        tty.close()
        assert "A fault in robota" not in tty.text


@pytest.fixture
def tty(launch):
    tty = launch()
    tty.idle()
    return tty
