import base64
import io
import threading

import PIL.Image
import pytest

from robota.core.messages import Reply, UserMessage
from robota.sessions.entries import Opened
from robota.sessions.session import Session
from tests.fake_api import call, calls, fails, held, reply, says, stalls, text, thinking
from tests.support import write

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

PASTE = """(input, data) => {
  const clipboardData = new DataTransfer();
  const bytes = Uint8Array.from(atob(data), (c) => c.charCodeAt(0));
  clipboardData.items.add(new File([bytes], "a.png", {type: "image/png"}));
  input.dispatchEvent(new ClipboardEvent("paste", {clipboardData}));
}"""
KEEP_SOCKET = """
  const send = WebSocket.prototype.send;
  WebSocket.prototype.send = function (data) { send.call((window.lastSocket = this), data); };
"""


def visit(page, server):
    page.goto(server.address)
    expect(page.locator("#connection")).to_have_text("Connected")


def say(page, words, key="Enter"):
    page.locator("#input").fill(words)
    page.locator("#input").press(key)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def idle_after(page, words):
    expect(page.locator(".assistant").last).to_contain_text(words)
    expect(page.locator("#stop")).to_be_hidden()


def test_a_whole_task_with_an_approval_a_reload_a_steer_a_stop_and_a_session_switch(
    page, serve, api, project
):
    file = write(project / "app.py", "answer = 41\n")
    api.script(
        reply(
            thinking("Off by one."),
            text("I will **fix** it."),
            call("TodoWrite", todos=[{"content": "Mend the answer", "status": "in_progress"}]),
            call("Edit", filePath="app.py", oldString="41", newString="42"),
        ),
        calls("Bash", command="echo begun; until [ -e .git/go ]; do sleep 0.02; done"),
        stalls("Changing course"),
    )
    visit(page, serve())

    say(page, "Fix the answer")
    request = page.get_by_role("dialog")
    expect(request.locator(".code.added")).to_have_text("answer = 42")
    expect(request.locator(".causes")).to_contain_text("default mode")
    page.reload()
    expect(page.locator(".prose strong")).to_have_text("fix")
    expect(page.get_by_text("Off by one.")).to_be_hidden()
    expect(page.locator("#todos")).to_contain_text("Mend the answer")
    press(page, "All edits this session")
    expect(request).to_contain_text("Run read-only commands without asking?")
    press(page, "No thanks")
    expect(request).to_contain_text("Allow Bash?")
    press(page, "Allow once")

    running = page.locator(".card[data-status=running]")
    expect(running.locator(".output")).to_have_text("begun")
    say(page, "Use another way")
    say(page, "Then write docs", "Alt+Enter")
    expect(page.locator("#queue li")).to_have_count(2)
    page.reload()
    expect(running.locator(".output")).to_have_text("begun")
    expect(running.locator(".note")).to_contain_text("Running · ")
    expect(page.locator("#queue li")).to_have_count(2)

    write(project / ".git/go", "")
    expect(page.locator(".streaming")).to_have_text("Changing course")
    assert "Use another way" in api.last_user_text
    expect(page.locator("#undo")).to_be_disabled()
    press(page, "Stop")
    expect(page.locator("#input")).to_have_value("Then write docs")
    expect(page.locator(".divider")).to_have_text(["Stopped"])

    page.locator("#changes").get_by_role("button", name="app.py").click()
    request.get_by_role("button", name="Side by side").click()
    expect(request.locator("tr .code")).to_have_text(["answer = 41", "answer = 42"])
    expect(request.locator("tr")).to_have_count(1)
    page.keyboard.press("Escape")

    press(page, "New session")
    expect(page.locator("#welcome")).to_be_visible()
    page.locator("#session").click()
    request.get_by_role("button", name="Fix the answer").click()
    idle_after(page, "Changing course")
    expect(page.locator(".divider")).to_have_text(["Stopped"])
    assert file.read_text() == "answer = 42\n"

    press(page, "Undo")
    request.get_by_role("button", name="Undo").click()
    expect(page.locator("#changes li")).to_have_count(0)
    assert file.read_text() == "answer = 41\n"


def test_undo_marks_a_commands_files_and_lets_them_be_picked(page, serve, api, project):
    api.script(calls("Bash", command="echo a > a; cp a b; git add a"), says("Made two."))
    visit(page, serve("--mode", "yolo"))
    say(page, "make two")
    idle_after(page, "Made two.")

    press(page, "Undo")
    dialog = page.get_by_role("dialog")
    for words in ("make two", "perhaps by you", "restore .git"):
        expect(dialog).to_contain_text(words)
    dialog.get_by_role("checkbox", name="delete b").uncheck()
    dialog.get_by_role("button", name="Undo").click()
    expect(page.locator("#changes li")).to_have_count(1)
    assert [path.name for path in project.glob("?")] == ["b"]


def test_markup_from_a_model_or_a_file_is_shown_as_text_and_an_image_can_be_pasted(page, serve, api, project):
    script = "<script>document.title = 'ran'</script><img src=x>"
    write(project / "page.html", script)
    api.script(
        calls("Read", filePath="page.html"), says(f"{script} ![x](missing.png) [y](javascript:void(0))")
    )
    PIL.Image.new("RGB", (8, 8)).save(buffer := io.BytesIO(), "PNG")
    visit(page, serve())

    page.locator("#input").evaluate(PASTE, base64.b64encode(buffer.getvalue()).decode())
    expect(page.locator("#attachments img")).to_be_visible()
    page.reload()
    expect(page.locator("#connection")).to_have_text("Connected")
    say(page, script)
    idle_after(page, script)
    expect(page.locator("#announcer")).to_contain_text(script)
    page.locator(".card summary").click()

    expect(page.locator(".card .output")).to_contain_text(script)
    expect(page.locator("#messages :is(script, .assistant img, [href^=javascript])")).to_have_count(0)
    expect(page.locator(".user img")).to_have_count(1)
    assert any(block["type"] == "image" for block in api.requests[0]["messages"][0]["content"])

    api.script(says(f"In short: {script}"))
    press(page, "Compact")
    page.get_by_text("Context compacted").click()
    expect(page.locator(".summary .prose")).to_have_text(f"In short: {script}")


def test_keys_typed_as_an_approval_appears_do_not_answer_it(page, serve, api, project):
    release = threading.Event()
    api.script(held(calls("Bash", command="touch made # \u202e\x1b[2K"), release), says("Understood."))
    page.clock.install()
    visit(page, serve())
    say(page, "go")
    expect(page.locator(".streaming")).to_be_visible()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)

    release.set()
    expect(page.locator(".subject")).to_have_text("$ touch made # \\u202e\\x1b[2K")
    page.get_by_role("button", name="Allow once").focus()
    for key in ("Enter", "Space", "y", "Escape", "Enter"):
        page.clock.run_for(400)
        page.keyboard.press(key)
    page.get_by_label("Reason, if you deny").click()
    for key in "not that file":
        page.clock.run_for(100)
        page.keyboard.press(key)
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Deny")).to_be_focused()
    page.get_by_label("Reason, if you deny").press("Enter")
    page.clock.resume()

    idle_after(page, "Understood.")
    assert "not that file" in api.last_results[0].text
    assert not (project / "made").exists()


def test_a_lost_connection_brings_back_the_reply_of_a_retry_and_a_failure_is_shown(page, serve, api):
    release = threading.Event()
    api.script(fails(529), held(says("Twelve chars, and then the rest."), release), fails(401))
    page.add_init_script(KEEP_SOCKET)
    visit(page, serve())

    say(page, "go")
    expect(page.locator(".streaming")).to_have_text("Twelve chars")
    page.evaluate(
        "lastSocket.close(); window.oldSocket = lastSocket; document.querySelector('.streaming').remove()"
    )
    expect(page.locator(".streaming")).to_have_text("Twelve chars")
    assert page.evaluate("lastSocket !== oldSocket")
    release.set()
    idle_after(page, "Twelve chars, and then the rest.")
    expect(page.locator(".assistant")).to_have_count(1)

    say(page, "again")
    expect(page.get_by_role("alert")).to_be_visible()


def test_what_was_queued_when_a_run_failed_unwatched_returns_to_exactly_one_tab(page, serve, api, project):
    write(project / "notes.txt", "a note\n")
    gone, failed = threading.Event(), threading.Event()
    api.script(held(calls("Read", filePath="notes.txt"), gone), lambda _: failed.set() or fails(401))
    server = serve()
    visit(page, server)
    say(page, "see @notes.txt")
    expect(page.locator(".user + .card")).to_contain_text("notes.txt")
    expect(page.locator(".streaming .card")).to_contain_text("Preparing")
    say(page, "first", "Alt+Enter")
    say(page, "second", "Alt+Enter")
    expect(page.locator("#queue")).to_contain_text("2 queued")

    page.goto("about:blank")
    gone.set()
    assert failed.wait(30)
    visit(page, server)
    expect(page.locator("#input")).to_have_value("first\n\nsecond")

    with page.context.browser.new_page() as other:
        visit(other, server)
        expect(other.locator("#figures")).to_contain_text("Cost")
        expect(other.locator("#input")).to_have_value("")


def test_on_a_phone_neither_the_panel_nor_a_long_diff_hides_why_a_call_asks(page, serve, api):
    release = threading.Event()
    api.script(held(calls("Write", filePath="long.txt", content="a line\n" * 80), release))
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, serve())
    say(page, "go")

    press(page, "Side panel")
    page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_be_hidden()
    press(page, "Side panel")
    release.set()

    expect(page.locator(".causes")).to_be_in_viewport(ratio=1)
    expect(page.locator("#panel")).to_be_hidden()


def test_trust_the_pickers_and_a_plan_work_at_phone_width(page, serve, api, project, tmp_path):
    write(project / ".robota/settings.json", {"defaultMode": "acceptEdits"})
    write(tmp_path / "elsewhere/readme.txt", "")
    api.script(calls("SubmitPlan", plan="## Approach", steps=["Old step"]), says("Ready."), says("Begun."))
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, serve())

    expect(page.get_by_role("dialog")).to_contain_text("acceptEdits")
    press(page, "Trust these settings")
    expect(page.locator("#mode")).to_have_text("acceptEdits")
    for name, choice in [("mode", "plan"), ("model", "my-own-model"), ("thinking", "high")]:
        page.locator(f"#{name}").press("Enter")
        page.locator(".picker input").press("ArrowDown")
        page.locator(".picker input").click()
        page.keyboard.type(choice)
        page.keyboard.press("Enter")
        expect(page.locator(f"#{name}")).to_contain_text(choice)
        expect(page.locator(f"#{name}")).to_be_focused()

    say(page, "plan it")
    press(page, "Edit it first")
    page.get_by_role("textbox", name="Edit the plan").fill("1. New step")
    page.reload()
    press(page, "Save")
    press(page, "Carry it out, asking before edits")
    idle_after(page, "Begun.")
    assert "1. New step" in api.last_user_text
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.locator("#directory").click()
    press(page, "../ up")
    press(page, "elsewhere/")
    expect(page.get_by_label("Path")).to_have_value(f"{project.parent}/elsewhere/")
    page.get_by_label("Path").fill(f"{project.parent}/else")
    expect(page.locator(".option")).to_have_text(["elsewhere/"])
    for _ in range(2):
        press(page, "Open")
    expect(page.locator(".toast.refusal")).to_have_count(1)
    press(page, "elsewhere/")
    press(page, "Open")
    expect(page.locator("#directory")).to_have_text("elsewhere")
    expect(page.locator("#welcome")).to_be_visible()


def test_a_long_session_opens_at_its_end_and_earlier_messages_can_be_had(page, serve, api, project):
    session = Session()
    session.add(Opened(str(project)))
    for number in range(500):
        session.add(UserMessage(f"Question {number}"))
        session.add(Reply((text(f"Answer {number}"),), "claude-sonnet-5-6", "end_turn"))
    session.close()
    api.script(says("One more."))

    visit(page, serve("--continue"))
    expect(page.get_by_text("Answer 499")).to_be_in_viewport()
    expect(page.locator("article")).to_have_count(120)
    say(page, "go on")
    expect(page.locator("#messages").get_by_text("One more.")).to_be_in_viewport()
    press(page, "Show earlier messages")

    expect(page.locator("article")).to_have_count(362)
    expect(page.get_by_text("Question 440")).to_be_in_viewport()


def test_cancelling_the_trust_question_stays_in_the_old_directory(page, serve, api, project, tmp_path):
    write(tmp_path / "other/.robota/settings.json", {"defaultMode": "acceptEdits"})
    visit(page, serve())
    page.locator("#directory").click()
    page.get_by_label("Path").fill(str(tmp_path / "other"))
    press(page, "Open")
    press(page, "Cancel")
    expect(page.get_by_role("dialog")).to_have_count(0)
    say(page, "/cost")
    expect(page.locator(".report")).to_be_visible()
    expect(page.locator("#directory")).to_have_text(project.name)
