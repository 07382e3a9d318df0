"""A scripted Messages API on loopback that refuses what the real one refuses. Standard library only.

    with FakeApi() as api:
        api.script(calls("Read", filePath="notes.txt"), says("Done."))
        ...  # run robota against api.url
        assert "hello" in api.last_results[0].text

A step answers one request; a function from the request's body to a step is a step too. A request that
breaks a rule or overflows the window uses up no step.
"""

import contextlib
import json
import select
import socket
import threading
import time
import uuid
from collections import deque
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.fake_api_rules import Rejected, Signer, blocks_of, check, turns_of

DELTA_CHARACTERS = 12
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Stream:
    blocks: tuple
    stop_reason: str | None = None
    delay: float = 0  # seconds after each delta
    usage: dict | None = None
    ending: str = "stop"  # or, in the middle of the last block: "cut", "drop", "stall" or "error"
    hold: threading.Event | None = None


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    headers: dict


@dataclass(frozen=True)
class Result:
    text: str
    is_error: bool
    images: tuple
    call_id: str


def text(words):
    return {"type": "text", "text": words}


def thinking(words=""):
    return {"type": "thinking", "thinking": words}


def call(name, /, **input):
    """Gets a new id each time it is served, unless one is added: `call("Read") | {"id": "x"}`."""
    return {"type": "tool_use", "name": name, "input": input}


def reply(*blocks, stop_reason=None, delay=0, usage=None):
    """`usage` overrides some of the token counts."""
    return Stream(blocks, stop_reason, delay, usage)


def says(words):
    return reply(text(words))


def calls(name, /, **input):
    return reply(call(name, **input))


def fails(status, message="", type=None, headers=None):
    kind = type or ERROR_TYPES.get(status, "api_error")
    error = {"type": "error", "error": {"type": kind, "message": message or kind.replace("_", " ")}}
    return Response(
        status, json.dumps(error).encode(), {"content-type": "application/json"} | (headers or {})
    )


def drops(text=""):
    """The connection closes after this text."""
    return replace(says(text), ending="drop")


def stalls(text=""):
    """Only pings follow this text, until the client leaves."""
    return replace(says(text), ending="stall")


def breaks(text=""):
    """An error event follows this text."""
    return replace(says(text), ending="error")


def cut_off(name, partial_json):
    """The output limit is reached inside a call's arguments."""
    return Stream((call(name) | {"partial_json": partial_json},), "max_tokens", ending="cut")


def raw(data, status=200, content_type="text/event-stream"):
    return Response(status, data, {"content-type": content_type})


def held(step, event):
    """Streams the first delta, then waits for the event."""
    if callable(step):
        return lambda body: held(step(body), event)
    return replace(step, hold=event)


def sse(*events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


class FakeApi:
    def __init__(self, window=None, tls=None):
        self.tls = tls  # an ssl.SSLContext, to serve https
        self.window = window
        self.responder = None
        self.keep_requests = True
        self.requests = []
        self.headers = []  # of each request, with lower-case names
        self.rejections = []
        self.last_request = None
        self.steps = deque()
        self.closing = threading.Event()
        self.connections = set()  # the open ones
        self._recorded = b""
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.api = self
        if self.tls:
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if self.tls else ''}://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, error_type, *_):
        self.close()
        assert error_type or not self.rejections, f"the API refused a request: {self.rejections}"

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def script(self, *steps):
        self.steps.extend(steps)

    @property
    def last_results(self):
        blocks = turns_of(self.last_request)[-1][1]
        return [_result(block) for block in blocks if block["type"] == "tool_result"]

    @property
    def last_user_text(self):
        """All text blocks of the newest request's last message, notes included."""
        return _text_of(turns_of(self.last_request)[-1][1])

    def answer(self, data, headers):
        """The parsed body, and the step that answers it."""
        body = None
        try:
            body = json.loads(data)
            self._record(body, headers)
            if b"\\ud" in data:
                json.dumps(body, ensure_ascii=False).encode()  # fails on a lone surrogate
            check(body, self._recorded)
        except (Rejected, ValueError, LookupError, TypeError, AttributeError) as error:
            message = str(error) if isinstance(error, Rejected) else f"malformed request: {error!r}"[:300]
            self.rejections.append(message)
            return body, fails(400, message)
        if self.window and len(data) // 4 > self.window:
            return body, fails(400, f"prompt is too long: {len(data) // 4} tokens > {self.window} maximum")
        with self._lock:
            step = self.steps.popleft() if self.steps else self.responder
        while callable(step):
            step = step(body)
        if isinstance(step, Response) and step.status == 200:
            self._recorded += step.body
        return body, step or fails(400, "the fake API's script ran out")

    def _record(self, body, headers):
        self.last_request = body
        if self.keep_requests:
            self.headers.append({name.lower(): value for name, value in headers.items()})
            self.requests.append(body)


def _text_of(blocks):
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


def _result(block):
    parts = blocks_of(block.get("content"))
    images = tuple(part["source"] for part in parts if part["type"] == "image")
    return Result(_text_of(parts), block.get("is_error", False), images, block["tool_use_id"])


def _completed(blocks, body):
    """The blocks with their ids and signatures."""
    signer = Signer.after(body) if any(block["type"] == "thinking" for block in blocks) else None
    for block in blocks:
        if block["type"] == "tool_use":
            block = {"id": f"toolu_{uuid.uuid4().hex[:24]}"} | block
        elif block["type"] == "thinking":
            block = {"signature": signer.sign(block["thinking"])} | block
        if signer:
            signer.add("assistant", block)
        yield block


def _deltas(kind, key, whole):
    # Very long content comes in larger pieces, to keep the tests quick.
    size = max(DELTA_CHARACTERS, len(whole) // 5000)
    return [{"type": kind, key: whole[at : at + size]} for at in range(0, len(whole), size)]


def _taken_apart(block):
    """What a block's start event holds, and its deltas."""
    match block["type"]:
        case "text":
            return text(""), _deltas("text_delta", "text", block["text"])
        case "thinking":
            deltas = _deltas("thinking_delta", "thinking", block["thinking"])
            signature = {"type": "signature_delta", "signature": block["signature"]}
            return thinking() | {"signature": ""}, [*deltas, signature]
        case "tool_use":
            start = block | {"input": {}}
            arguments = start.pop("partial_json", json.dumps(block["input"]) if block["input"] else "")
            return start, _deltas("input_json_delta", "partial_json", arguments)
    return block, []


def _events(step, body, prompt_tokens):
    blocks = list(_completed(step.blocks, body))
    usage = {"input_tokens": prompt_tokens, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    usage |= {"output_tokens": len(json.dumps(step.blocks)) // 4 + 1} | (step.usage or {})
    message = {"id": f"msg_{uuid.uuid4().hex[:24]}", "type": "message", "role": "assistant", "content": []}
    message |= {"model": body["model"], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message}
    for index, block in enumerate(blocks):
        start, deltas = _taken_apart(block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if step.ending == "stop" or block is not blocks[-1]:
            yield {"type": "content_block_stop", "index": index}
    if step.ending == "error":
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    elif step.ending in ("stop", "cut"):
        usual = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
        yield {"type": "message_delta", "delta": {"stop_reason": step.stop_reason or usual}, "usage": usage}
        yield {"type": "message_stop"}


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the base class's look-up of the host's name
        self.server_address = self.socket.getsockname()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.api.connections.add(self.connection)
        try:
            with contextlib.suppress(ConnectionError):  # clients abort, and are killed
                super().handle()
        finally:
            self.server.api.connections.discard(self.connection)

    def do_GET(self):
        if not self.path.partition("?")[0].endswith("/v1/models"):
            return self._respond(fails(404))
        models = {"data": [{"type": "model", "id": "claude-sonnet-5-6"}], "has_more": False}
        return self._respond(raw(json.dumps(models).encode(), content_type="application/json"))

    def do_POST(self):
        length = int(self.headers["content-length"])
        data = self.rfile.read(length)
        if len(data) < length:
            raise ConnectionResetError
        if not self.path.partition("?")[0].endswith("/v1/messages"):
            return self._respond(fails(404))
        body, step = self.server.api.answer(data, self.headers)
        if isinstance(step, Response):
            return self._respond(step)
        return self._stream(step, _events(step, body, len(data) // 4))

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _respond(self, response):
        self._start(response.status, response.headers | {"content-length": len(response.body)})
        self.wfile.write(response.body)

    def _stream(self, step, events):
        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        hold, unsent = step.hold, []
        for event in events:
            unsent.append(event)
            if event["type"] == "content_block_delta" and (hold or step.delay):
                self._send(unsent)
                while hold and not hold.wait(0.02):
                    self._notice_leaving(0)
                hold = None
                time.sleep(step.delay)
        while hold and not hold.wait(0.02):  # a reply without deltas
            self._notice_leaving(0)
        self._send(unsent, b"" if step.ending in ("drop", "stall") else b"0\r\n\r\n")
        while step.ending == "stall":
            self._send([{"type": "ping"}])
            self._notice_leaving(0.02)
        self.close_connection |= step.ending == "drop"

    def _send(self, events, then=b""):
        data = sse(*events)
        self.wfile.write((b"%x\r\n%b\r\n" % (len(data), data) if data else b"") + then)
        events.clear()

    def _notice_leaving(self, seconds):
        if self.server.api.closing.is_set() or select.select([self.connection], [], [], seconds)[0]:
            raise ConnectionResetError
