import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.engine.conftest import start as start
from tests.fake_api import call, reply, says
from tests.support import git, write


@pytest.fixture
def auto(bubblewrap, start, api):
    """An engine in `auto`, whose `run` plays commands or calls and returns what the model was told."""

    def open_session(settings=None, **flags):
        driver = start(settings, **{"mode": "auto"} | flags)

        async def run(*steps):
            blocks = (call("Bash", command=step) if isinstance(step, str) else step for step in steps)
            api.script(reply(*blocks), says("Done."))
            await driver.ask()
            return api.last_results

        driver.run = run
        return driver

    return open_session


@pytest.fixture
def repository(project):
    write(project / "app.py", "print(1)\n")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")
    return project


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.requestline, self.headers, body))
        page = self.server.pages.get(self.path, b"pong")
        self.send_response(200)
        self.send_header("content-type", "text/html" if page[:1] == b"<" else "application/json")
        self.send_header("content-length", str(len(page)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else page)

    do_POST = do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site():
    """Starts a server that records its requests. Only 127.0.0.1 has a twin in the sandbox."""
    servers = []

    def serve(host="127.0.0.2", handler=Handler, context=None):
        servers.append(server := ThreadingHTTPServer((host, 0), handler))
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.seen, server.pages = [], {}
        server.address = f"{host}:{server.server_port}"
        server.url, server.rule = f"http://{server.address}", f"WebFetch(domain:{server.address})"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
