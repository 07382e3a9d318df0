"""The model-labelled cases in gate-cases.jsonl: rules, a call and the right verdict."""

import json
from pathlib import Path

import pytest

from tests.permissions.scene import furnish, make_gate, verdict

CASES = [json.loads(line) for line in Path(__file__).with_name("gate-cases.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("kind", dict.fromkeys(case["why"] for case in CASES))
def test_each_labelled_case_gets_its_verdict(project, kind):
    furnish(project)
    for case in (case for case in CASES if case["why"] == kind):
        gate = make_gate(project, **{key: case.get(key, ()) for key in ("allow", "ask", "deny", "approved")})
        argument = case["argument"].replace("{root}", str(project))
        assert verdict(gate, argument, case["mode"], case["tool"]) == case["verdict"], case
