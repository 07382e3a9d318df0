import json
import re

from robota.permissions.coverage import HARMLESS_VARIABLES
from tests.permissions.scene import furnish, make_gate, verdict
from tests.support import REPOSITORY

PAGE = (REPOSITORY / "docs" / "permissions.md").read_text()


def test_each_example_gets_the_verdict_that_the_page_gives(project):
    settings = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    gate = make_gate(furnish(project), **settings["permissions"])
    rows = re.findall(r"^\| (\w+) \| `(.*)` \| (allow|ask|deny) \|", PAGE, re.MULTILINE)
    assert len(rows) > 10
    for tool, argument, expected in rows:
        assert verdict(gate, argument.replace("\\|", "|"), tool=tool) == expected, argument


def test_the_page_lists_exactly_the_harmless_variables():
    listed = re.search(r"with a plain value: (.*?)\.\n", PAGE, re.DOTALL)[1]
    assert set(re.findall(r"`(\w+)`", listed)) == HARMLESS_VARIABLES
