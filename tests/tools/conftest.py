import pytest


@pytest.fixture
async def call(tmp_path, home):
    from tests.tools.calling import Caller

    caller = Caller(tmp_path)
    yield caller
    await caller.workspace.jobs.close()


@pytest.fixture
def work(call):
    """The directory that `call` acts in."""
    return call.root
