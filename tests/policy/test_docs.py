import re
import shlex

from tests.support import REPOSITORY, write

PAGE = (REPOSITORY / "docs/policy-tools.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_check_prints_what_the_manual_shows(permissions):
    command, _, output = block("console").partition("\n")

    assert permissions(*shlex.split(command)[3:]).stdout == output


def test_the_manuals_policy_passes_its_own_examples(permissions, project):
    write(project / ".robota/settings.json", block("json"))

    assert permissions("lint").stdout == "0 errors, 0 warnings. 3 of 3 examples passed.\n"
