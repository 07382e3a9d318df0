import pytest

from robota.core.errors import UsageError
from tests.fake_api import calls, says
from tests.support import write


async def test_a_reload_that_fails_leaves_the_rules_and_the_grants(start, api, home):
    api.script(calls("Bash", command="touch a"), says("ok"), calls("Bash", command="touch a"), says("ok"))
    driver = start({"permissions": {"deny": ["Bash(rm *)"]}})
    driver.answers("session", "no")
    await driver.ask()
    policy = driver.agent.policy
    before = policy.settings, policy.gate.rules(policy.mode)
    write(home / ".robota/settings.json", {"permissions": {"deny": ["Bash(rm *"]}})

    with pytest.raises(UsageError):
        await driver.engine.reload()

    assert (policy.settings, policy.gate.rules(policy.mode)) == before
    assert (await driver.ask()).denials == ()
