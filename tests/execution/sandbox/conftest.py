import socket

import pytest

from tests.execution.sandbox.namespaces import is_isolated


@pytest.fixture
def port():
    """Of a listener on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


# These run the proxy, so they are collected only where there is no network but loopback.
# Anywhere else, test_isolated.py runs them in such a namespace.
collect_ignore = [] if is_isolated() else ["isolated"]
