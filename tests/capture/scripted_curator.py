"""A curator on loopback that answers as the test tells it to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from mnemo.capture import worker

FACT = "The export job times out because the orders table lacks an index."


def finding(**changes):
    fields = {"text": FACT, "type": "project", "importance": 0.9, "reason": "It took a day to find."}
    return {**fields, "triggers": ["sluggish csv download"], "turn": 1, "supersedes": [], **changes}


def answer(*memories):
    return json.dumps({"memories": memories, "title": "Slow export", "report": "Found the missing index."})


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        reply = {
            "/v1/messages": {
                "content": [
                    {"type": "thinking", "thinking": "{"},
                    {"type": "text", "text": self.server.answer},
                ],
                "usage": {"input_tokens": 900, "cache_read_input_tokens": 100, "output_tokens": 200},
            },
            "/v1/chat/completions": {
                "choices": [{"message": {"content": self.server.answer}}],
                "usage": {"prompt_tokens": 1000, "completion_tokens": 200},
            },
        }[self.path]
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode() if self.server.status == 200 else b"refused")

    def log_message(self, *_):
        pass


@contextmanager
def curating(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.requests, server.answer, server.status = [], answer(finding()), 200
        server.shown = lambda: json.loads(server.requests[-1][2]["messages"][-1]["content"])
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("MNEMO_CURATOR_PROVIDER", "openai")
        monkeypatch.setenv("MNEMO_CURATOR_MODEL", "small")
        monkeypatch.setenv("MNEMO_CURATOR_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(worker, "SECOND_LOOK_SECONDS", 0)
        yield server
        server.shutdown()
