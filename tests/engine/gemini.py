"""A Gemini endpoint on loopback that gives scripted answers."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

NAME = "gemini-3.1-pro-preview"
# What each call costs. The prompt's count includes the cached tokens.
USAGE = {
    "promptTokenCount": 1000,
    "cachedContentTokenCount": 600,
    "candidatesTokenCount": 50,
    "thoughtsTokenCount": 7,
}


@dataclass(frozen=True)
class Answer:
    parts: list[dict[str, Any]] = field(default_factory=list)
    status: int = 200
    delay: float = 0.1
    error: str = "scripted"


def say(text: str = "All done.", delay: float = 0.1) -> Answer:
    return Answer([{"text": text}], delay=delay)


def call(tool: str, **arguments: Any) -> Answer:
    arguments |= {"toolSummary": tool, "toolAction": tool}
    return Answer([{"functionCall": {"name": tool, "args": arguments}}])


def together(*answers: Answer) -> Answer:
    return Answer([part for answer in answers for part in answer.parts])


class Model(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.script: list[Answer] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # The engine's side calls, such as for a title, offer no tools.
        scripted = self.server.script and request.get("tools")
        answer = self.server.script.pop(0) if scripted else say()
        time.sleep(answer.delay)
        if answer.status == 200:
            content = {"role": "model", "parts": answer.parts}
            chunk = {
                "candidates": [{"content": content, "finishReason": "STOP"}],
                "usageMetadata": USAGE,
            }
            body = f"data: {json.dumps(chunk)}\n\n"
        else:
            error = {"code": answer.status, "message": answer.error}
            body = json.dumps({"error": error})
        # After an Esc nobody is listening.
        with contextlib.suppress(OSError):
            self.send_response(answer.status)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
