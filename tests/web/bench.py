"""How the page copes with a long session: `pytest -s tests/web/bench.py`."""

import time

import pytest

from robota.messages import Reply, ToolResult, UserMessage
from robota.sessions.entries import Opened
from robota.sessions.session import Session
from tests.fake_api import call, reply, says, text

PROSE = (
    "The **cause** is in `parse`:\n\n- one point\n- another\n\n```python\ndef f(x):\n    return x\n```\n\n"
)
WATCH = """() => {
  window.gaps = [];
  let last = performance.now();
  const frame = (now) => { gaps.push(now - last); last = now; requestAnimationFrame(frame); };
  requestAnimationFrame(frame);
}"""


@pytest.mark.parametrize("messages", [4, 1000])
def test_open_and_stream(page, serve, api, project, messages):
    session = Session()
    session.add(Opened(str(project)))
    for number in range(messages // 4):
        asks = call("Bash", command="make") | {"id": f"toolu_{number}"}
        session.add(UserMessage(f"Question {number}"))
        session.add(Reply((text(PROSE), asks), "claude-sonnet-5-6", "tool_use"))
        session.add(ToolResult("a line of output\n" * 30, call_id=asks["id"], tool="Bash"))
        session.add(Reply((text(PROSE * 3),), "claude-sonnet-5-6", "end_turn"))
    session.close()
    api.script(says("Warm."), reply(text(PROSE * 200 + "The end."), delay=0.002))
    server = serve("--continue")

    began = time.monotonic()
    page.goto(server.address)
    page.wait_for_selector("#messages[data-loaded]")
    opened = time.monotonic() - began
    for last_words in ("Warm.", "The end."):
        page.evaluate(WATCH if last_words == "Warm." else "gaps = []")
        page.fill("#input", "go on")
        began = time.monotonic()
        page.press("#input", "Enter")
        page.wait_for_selector("#stop", state="visible")
        page.wait_for_selector("#stop", state="hidden")
        streamed = time.monotonic() - began
        assert last_words in page.locator(".assistant").last.inner_text()

    gaps = sorted(page.evaluate("gaps"))
    print(
        f"\n{messages} messages: opened in {opened:.2f} s; streamed in {streamed:.1f} s; frames: median "
        f"{gaps[len(gaps) // 2]:.0f} ms, 99th percentile {gaps[len(gaps) * 99 // 100]:.0f} ms"
    )
