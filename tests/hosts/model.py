"""A scripted model, and the first process of the namespaces in which a real host runs.

Each line of standard input is a command to run and what the model is to do meanwhile. Each line of standard
output tells how that command ended and what the model was asked. When the input ends, so does every process
in the namespace.
"""

import json
import re
import socket
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

PORT = 8080
URL = f"http://127.0.0.1:{PORT}"
_numbers = count()


class Script:
    """A step is a text to say, or a pattern for a tool's name with that tool's arguments."""

    def __init__(self, steps=()):
        self.steps, self.requests = list(steps), []

    def answer(self, request):
        """A text, or a call. A request without tools is for a title or a summary, and takes no step."""
        if not (tools := list(_tools(request))):
            return "A title", None
        step = self.steps.pop(0)
        self.requests.append({"tools": tools, "body": request})
        if isinstance(step, str):
            return step, None
        if name := next((name for name in tools if re.search(step[0], name)), None):
            return None, (f"call_{next(_numbers)}", name, step[1])
        return f"No tool is named {step[0]}.", None


def _tools(request):
    inputs = request.get("input")
    later = [tool for item in inputs for tool in item.get("tools", ())] if isinstance(inputs, list) else []
    for tool in [*(request.get("tools") or ()), *later]:
        for one in tool.get("functionDeclarations") or tool.get("tools") or [tool.get("function", tool)]:
            yield one.get("name", "")


def anthropic(text, call):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{next(_numbers)}", "role": "assistant", "model": "scripted", "content": []}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    if call:
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    return [
        {"type": "message_start", "message": {"type": "message", **message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if call else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


def responses(text, call):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    if call:
        item = {"type": "custom_tool_call", "call_id": call[0], "name": call[1], "input": call[2]}
    response = {"id": f"resp_{next(_numbers)}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": {"id": f"item_{next(_numbers)}", **item}},
        {"type": "response.completed", "response": response},
    ]


def chat(text, call):
    delta = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        delta["tool_calls"] = [{"index": 0, "id": call[0], "type": "function", "function": function}]
    chunk = {"id": f"chat_{next(_numbers)}", "object": "chat.completion.chunk", "model": "scripted"}
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return [{**chunk, "choices": [{"index": 0, "delta": delta}]}, {**chunk, "choices": [end], "usage": usage}]


def gemini(text, call):
    part = {"functionCall": {"name": call[1], "args": call[2]}} if call else {"text": text}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


_FORMATS = {
    "/messages": anthropic,
    "/responses": responses,
    "/chat/completions": chat,
    ":streamGenerateContent": gemini,
}


class Model(BaseHTTPRequestHandler):
    script = Script()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if not (wire := next((wire for end, wire in _FORMATS.items() if path.endswith(end)), None)):
            self.send_error(404)
            return
        try:
            events = wire(*self.script.answer(request))
        except IndexError:
            self.send_error(400, "The script is over")
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if wire is chat:
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "A host must not reach any network."
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for order in map(json.loads, sys.stdin):
        if (steps := order.pop("steps")) is not None:
            Model.script = Script(steps)
        # Files, since a pipe would be held open by whatever the command leaves running.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            try:
                status = subprocess.call(**order, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
            except subprocess.TimeoutExpired:
                status = "timeout"
            out.seek(0), err.seek(0)
            printed = [file.read().decode(errors="replace") for file in (out, err)]
        print(json.dumps([status, *printed, Model.script.requests]), flush=True)


if __name__ == "__main__":
    main()
