"""A scripted model behind a real endpoint on loopback. It speaks the OpenAI, Anthropic and Gemini protocols."""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FRESH = 800
CACHED = 200
OUTPUT = 50
_SHELLS = {
    "shell": "command",
    "bash": "command",
    "Bash": "command",
    "exec_command": "cmd",
    "run_shell_command": "command",
}


@dataclass
class Say:
    text: str
    served: str | None = None
    usage: bool = True


@dataclass
class Call:
    tool: str  # the end of its name, since agents add prefixes
    arguments: dict = field(default_factory=dict)
    namespace: str | None = None  # in which Codex offers an MCP server's tools


@dataclass
class Shell:
    """A command, through whichever shell tool the caller offers."""

    command: str


@dataclass
class Fail:
    """Every request from here on gets this status."""

    status: int


class Hang:
    pass


class Garbage:
    """Every reply from here on is malformed."""


@dataclass
class Raw:
    """One reply, sent as it is, whether or not a stream was asked for."""

    body: dict | str
    status: int = 200
    kind: str = "application/json"


@dataclass
class Drop:
    """The line goes dead, once: before the reply, or after its first event."""

    midway: bool = False
    noticed: bool = True  # the reply's length was announced, so HTTP can tell that it is short


@dataclass
class Whole:
    """A step that is answered with plain JSON, even if a stream was asked for."""

    step: object


def tool_names(body):
    tools = [inner for tool in body.get("tools", ()) for inner in tool.get("functionDeclarations", [tool])]
    return [tool.get("function", tool).get("name", "") for tool in tools]


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.steps = []
        self.requests = []
        self.headers = []
        self.paths = []
        self.decide = None  # a function of the request, in place of the steps
        self.hanging = threading.Event()
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def entry(self, **more):
        return {"base_url": self.url, "price": {"input": 1, "output": 10, "cache_read": 0.5}, **more}

    def next_step(self, body):
        if self.decide:
            return self.decide(body)
        if self.steps and isinstance(self.steps[0], Fail | Garbage):
            return self.steps[0]
        return self.steps.pop(0) if self.steps else Say("Done.")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, status, kind, text, missing=0):
        length = len(text.encode()) + missing
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Type": kind, "Content-Length": length, "Retry-After": 0}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(text.encode())

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count" in self.path.lower():
            return self._send(200, "application/json", '{"input_tokens": 1, "totalTokens": 1}')
        body.setdefault("model", "".join(re.findall(r"models/([^:]+):", self.path)))
        server.requests.append(body)
        server.headers.append(dict(self.headers))
        server.paths.append(self.path)
        # Claude's agent tries a model out with a request for one token.
        step = Say("ok") if body.get("max_tokens") == 1 else server.next_step(body)
        if isinstance(step, Hang):
            server.hanging.set()
            server.released.wait(120)
            step = Say("Done.")
        if isinstance(step, Fail):
            words = "rate limit reached" if step.status == 429 else "scripted failure"
            return self._send(
                step.status, "application/json", json.dumps({"error": {"message": words, "type": "error"}})
            )
        if isinstance(step, Raw):
            return self._send(
                step.status, step.kind, step.body if isinstance(step.body, str) else json.dumps(step.body)
            )
        drop = step if isinstance(step, Drop) else None
        if drop and not drop.midway:
            return None
        if drop:
            step = Say("Half a reply", usage=False)
        streaming = body.get("stream") or "stream" in self.path
        if isinstance(step, Whole):
            streaming = False
            step = step.step
        if isinstance(step, Garbage) and streaming:
            return self._send(200, "text/event-stream", "data: {oops\n\n")
        if isinstance(step, Garbage):
            return self._send(200, "application/json", "{oops")
        if isinstance(step, Shell):
            name = next(name for name in tool_names(body) if name in _SHELLS)
            step = Call(name, {_SHELLS[name]: step.command} | ({"description": "work"} if name == "bash" else {}))
        if isinstance(step, Call):
            step = replace(step, tool=next((name for name in tool_names(body) if name.endswith(step.tool)), step.tool))
        speak = next((f for word, f in _PROTOCOLS.items() if word in self.path), _gemini)
        whole, events = speak(step, getattr(step, "served", None) or body["model"], f"call_{len(server.requests)}")
        if not streaming:
            return self._send(200, "application/json", json.dumps(whole))
        lines = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]
        if drop:
            return self._send(200, "text/event-stream", lines[0], missing=100 if drop.noticed else 0)
        if speak is _chat:
            lines.append("data: [DONE]\n\n")
        return self._send(200, "text/event-stream", "".join(lines))


def _chat(step, model, ref):
    message = {"role": "assistant", "content": getattr(step, "text", None)}
    if isinstance(step, Call):
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        message["tool_calls"] = [{"index": 0, "id": ref, "type": "function", "function": function}]
    counts = {"prompt_tokens": FRESH + CACHED, "completion_tokens": OUTPUT, "total_tokens": FRESH + CACHED + OUTPUT}
    usage = (
        {"usage": {**counts, "prompt_tokens_details": {"cached_tokens": CACHED}}} if getattr(step, "usage", 1) else {}
    )
    top = {"id": ref, "created": 1, "model": model, **usage}
    choice = {"index": 0, "finish_reason": "tool_calls" if isinstance(step, Call) else "stop"}
    whole = {**top, "object": "chat.completion", "choices": [{**choice, "message": message}]}
    chunk = {"id": ref, "created": 1, "model": model, "object": "chat.completion.chunk"}
    return whole, [
        {**chunk, "choices": [{"index": 0, "finish_reason": None, "delta": message}]},
        {**chunk, **usage, "choices": [{**choice, "delta": {}}]},
    ]


def _anthropic(step, model, ref):
    if isinstance(step, Call):
        block = {"type": "tool_use", "id": ref, "name": step.tool, "input": step.arguments}
        stop = "tool_use"
        empty = {**block, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    else:
        block = {"type": "text", "text": step.text}
        stop = "end_turn"
        empty = {**block, "text": ""}
        delta = {"type": "text_delta", "text": step.text}
    usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "output_tokens": OUTPUT}
    top = {"id": ref, "type": "message", "role": "assistant", "model": model, "usage": usage}
    return {**top, "content": [block], "stop_reason": stop}, [
        {"type": "message_start", "message": {**top, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(step, model, ref):
    if isinstance(step, Call):
        item = {"type": "function_call", "call_id": ref, "name": step.tool, "arguments": json.dumps(step.arguments)}
        if step.namespace:
            item["namespace"] = step.namespace
    else:
        item = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": step.text, "annotations": []}],
        }
    item |= {"id": f"item_{ref}", "status": "completed"}
    usage = {"input_tokens": FRESH + CACHED, "output_tokens": OUTPUT, "total_tokens": FRESH + CACHED + OUTPUT}
    usage |= {"input_tokens_details": {"cached_tokens": CACHED}, "output_tokens_details": {"reasoning_tokens": 0}}
    whole = {
        "id": ref,
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "completed",
        "output": [item],
        "usage": usage,
    }
    place = {"output_index": 0, "item_id": item["id"]}
    if isinstance(step, Call):
        empty = {**item, "arguments": ""}
        delta = {"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]}
    else:
        empty = {**item, "content": []}
        delta = {"type": "response.output_text.delta", **place, "content_index": 0, "delta": step.text, "logprobs": []}
    events = [
        {"type": "response.created", "response": {**whole, "status": "in_progress", "output": [], "usage": None}},
        {"type": "response.output_item.added", "output_index": 0, "item": {**empty, "status": "in_progress"}},
        delta,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [{**event, "sequence_number": number} for number, event in enumerate(events)]


def _gemini(step, model, ref):
    part = (
        {"functionCall": {"name": step.tool, "args": step.arguments}} if isinstance(step, Call) else {"text": step.text}
    )
    usage = {"promptTokenCount": FRESH + CACHED, "cachedContentTokenCount": CACHED, "candidatesTokenCount": OUTPUT}
    whole = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {**usage, "totalTokenCount": FRESH + CACHED + OUTPUT},
        "modelVersion": model,
    }
    return whole, [whole]


_PROTOCOLS = {"chat/completions": _chat, "messages": _anthropic, "responses": _responses}
