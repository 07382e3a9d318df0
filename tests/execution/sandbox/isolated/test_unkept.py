"""What undo could not bring back, `auto` cannot destroy unasked."""

import os

import pytest

from robota.core.events import Question
from robota.execution.changes import limits, tree
from tests.support import write


@pytest.fixture
def data(repository):
    write(repository / ".gitignore", "data/\ndist/\nsmall/\n")
    for name in ("data/notes", "dist/app.js", "small/rows"):
        write(repository / name, name)
    for name in ("data/vast", "vast"):
        os.truncate(write(repository / name, ""), limits.MAX_DATA_BYTES + 1)
    return repository


def answering(session, word):
    def answer(event):
        if isinstance(event, Question):
            session.engine.answer(event.id, event.pick(word))

    session.engine.attend()
    session.engine.subscribe(answer)


async def test_what_is_removed_unasked_comes_back_and_the_rest_is_not_removed(auto, data):
    session = auto()

    [result] = await session.run("rm -rf data dist small; : > vast")

    assert "Undo has no copy of data, vast" in result.text
    assert (data / "data/notes").exists() and (data / "vast").stat().st_size
    assert not (data / "dist").exists() and not (data / "small").exists()
    await session.engine.reverse(await session.engine.preview_undo())
    assert (data / "small/rows").read_text() == "small/rows"


@pytest.mark.parametrize("word", ["y", "n"])
async def test_one_question_opens_it_for_the_session(auto, data, word):
    answering(session := auto(), word)

    await session.run("rm data/notes", "rm data/notes", "echo x > data/new")

    assert len(session.of(Question)) == 1
    assert [(data / name).exists() for name in ("data/notes", "data/new")] == [word == "n", word == "y"]


async def test_a_project_too_large_for_undo_is_read_only_until_it_is_opened(auto, repository, monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILES", 0)
    answering(session := auto(), "y")

    await session.run("rm app.py")
    assert (repository / "app.py").exists()
    await session.run("rm app.py")
    assert not (repository / "app.py").exists()
