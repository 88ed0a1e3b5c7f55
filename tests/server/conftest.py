import socket
import threading
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from shiftwatch.server.app import build_app


@pytest.fixture
def serve():
    """Starts a real server on loopback, and gives a client for it."""
    with ExitStack() as stack:

        def start(*jobs, token=None, healthy=lambda: True):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(uvicorn.Config(build_app(jobs, token, healthy), log_config=None, ws="none"))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            return stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))

        yield start
