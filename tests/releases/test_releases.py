import json
from pathlib import Path

from tests.releases.surface import surface


def test_every_flag_field_command_and_name_of_each_release_is_still_offered(project, api):
    offered = set(surface(project, api))
    releases = {path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("*.json")}

    assert {"c2be6cb", "9072ed4"} <= releases.keys()
    assert [
        (release, item) for release, items in releases.items() for item in items if item not in offered
    ] == []
