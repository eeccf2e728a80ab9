"""A stand-in for OpenAI's HTTP API on loopback, which the guides' agents call as their model."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class ToolCall(NamedTuple):
    """A reply in which the model calls a tool. Any other reply is a string."""

    name: str
    arguments: str


class MockOpenAI(ThreadingHTTPServer):
    """Gives the scripted `replies` in order, and keeps each request's body in `requests`."""

    def __init__(self, replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies = list(replies)
        self.requests = []


@contextmanager
def mock_openai(replies):
    with MockOpenAI(replies) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        render = {"/v1/responses": _response, "/v1/chat/completions": _completion}.get(self.path)
        if not render or not self.server.replies:
            self.send_error(400, "The script has no reply to this request")
            return
        number = len(self.server.requests)
        reply = {"model": request["model"]} | render(self.server.replies.pop(0), number)
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _response(reply, number):
    """Render a reply for the Responses API."""
    if isinstance(reply, ToolCall):
        item = {"type": "function_call", "call_id": f"call_{number}", **reply._asdict()}
    else:
        text = {"type": "output_text", "text": reply, "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "output": [item | {"id": f"item_{number}", "status": "completed"}],
    }


def _completion(reply, number):
    """Render a reply for the Chat Completions API."""
    if isinstance(reply, ToolCall):
        call = {"id": f"call_{number}", "type": "function", "function": reply._asdict()}
        message, finish_reason = {"content": None, "tool_calls": [call]}, "tool_calls"
    else:
        message, finish_reason = {"content": reply}, "stop"
    message["role"] = "assistant"
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 0,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }
