from robota.core.events import ApprovalRequested
from tests.fake_api import call, reply, says
from tests.support import write


async def test_what_would_ask_is_denied_even_with_someone_there(start, api, project):
    write(project / "notes.txt", "hello")
    outside = write(project.parent / "outside.txt", "far")
    wanted = [
        call("Read", filePath="notes.txt"),
        call("Bash", command="touch allowed"),
        call("Bash", command="touch held"),
        call("Bash", command="mkdir uncovered"),
        call("Write", filePath="new.txt", content="x"),
        call("Read", filePath=str(outside)),
    ]
    api.script(reply(*wanted), says("ok"))
    driver = start({"permissions": {"allow": ["Bash(touch *)"], "ask": ["Bash(touch held)"]}}, mode="dontAsk")
    driver.answers(*["y"] * 4)

    await driver.ask()

    assert driver.of(ApprovalRequested) == []
    assert [result.is_error for result in api.last_results] == [False, False, True, True, True, True]
    assert all("dontAsk mode denies" in result.text for result in api.last_results[2:])
    assert "ask rule Bash(touch held)" in api.last_results[2].text
    assert {path.name for path in project.iterdir()} - {".git"} == {"notes.txt", "allowed"}
