import json
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pomg.llm import Model


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """Every test starts with a cold store."""
    monkeypatch.setenv("POMG_STORE", str(tmp_path / "replies.sqlite"))
    return tmp_path / "replies.sqlite"


@pytest.fixture(scope="session")
def small():
    return "HuggingFaceTB/SmolLM2-135M-Instruct"


class Faulty(ThreadingHTTPServer):
    """A chat server that commits the faults listed for a prompt, and then echoes it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}/v1"
        self.faults = {}
        self.objects = lambda body: None  # or a fault, for any prompt
        self.choice = lambda body: {"message": {"content": body["messages"][-1]["content"]}}
        self.served = {}  # what replies say of the model behind them
        self.log, self.answered = [], Counter()
        self.busy = self.most_busy = 0
        self.lock = threading.Lock()

    def model(self, **settings):
        return Model("echo", server=self.address, **settings)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body["messages"][-1]["content"] if "messages" in body else body["input"]
        with server.lock:
            key = self.headers["Authorization"]
            server.log.append({"prompt": prompt, "at": time.monotonic(), "key": key, "body": body})
            server.log[-1]["headers"] = dict(self.headers)
            fault = (server.faults.get(prompt) or [None]).pop(0)
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        fault = fault or server.objects(body) or None
        time.sleep(0.01)
        with server.lock:
            server.busy -= 1
            server.answered[prompt] += fault is None
        if fault == "hang":
            self.rfile.read(1)  # until the client gives up
        elif fault == 429:
            self.send(429, "{}", {"Retry-After": "1.2"})
        elif fault == 500:
            self.send(500, "{}", {"Retry-After": "0.01"})
        elif isinstance(fault, tuple):
            self.send(*fault)
        elif "input" in body:
            self.send(200, json.dumps({"data": [{"embedding": [3, 4]}]}))
        else:
            usage = {"prompt_tokens": 10, "completion_tokens": 2}
            reply = {"choices": [fault or server.choice(body)], "usage": usage}
            self.send(200, json.dumps(reply | server.served))

    def send(self, status, text, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with Faulty() as faulty:
        threading.Thread(target=faulty.serve_forever, args=(0.01,), daemon=True).start()
        yield faulty
        faulty.shutdown()
