"""A scripted model on loopback. It speaks Anthropic's Messages API, and bills by Anthropic's rule for caching."""

from __future__ import annotations

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

_SHORTEST_CACHED = 1024  # tokens
_LOOK_BACK = 20  # blocks before a breakpoint that are searched for an earlier entry
_MARK = "cache_control"

Block = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Prefix:
    """A request, up to the end of one of its blocks."""

    digest: str
    tokens: int
    is_breakpoint: bool


def _blocks(content: str | list[Block] | None) -> list[Block]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(block: Block) -> str:
    """Returns what the model reads of a block, without the escapes of the request's own JSON."""
    match block.get("type"):
        case "text":
            return block["text"]
        case "tool_use":
            return block["name"] + json.dumps(block["input"])
        case "tool_result":
            return "".join(_text(part) for part in _blocks(block.get("content")))
    return json.dumps([block["name"], block.get("description"), block["input_schema"]])


def _is_marked(block: Block) -> bool:
    return any(part.get(_MARK) for part in [block, *_blocks(block.get("content"))])


class Endpoint(HTTPServer):
    """Gives the replies in order, and adds up the tokens. It has one cache, so each run needs its own."""

    def __init__(self, replies: list[list[Block]], count_tokens: Callable[[str], int]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.usages: list[Counter[str]] = []
        self.results: dict[str, str] = {}  # by the id of the tool call, as they were first sent
        self._replies = replies
        self._count_tokens = count_tokens
        self._cache: set[str] = set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def _prefixes(self, request: Block) -> list[Prefix]:
        blocks = [*request.get("tools", []), *_blocks(request.get("system"))]
        for message in request["messages"]:
            blocks += _blocks(message["content"])
        prefixes = []
        digest = hashlib.sha256()
        tokens = 0
        for number, block in enumerate(blocks, start=1):
            text = _text(block)
            if block.get("type") == "tool_result":
                self.results.setdefault(block["tool_use_id"], text)
            digest.update(text.encode() + b"\0")
            tokens += self._count_tokens(text)
            is_automatic = number == len(blocks) and bool(request.get(_MARK))
            is_breakpoint = is_automatic or _is_marked(block)
            prefixes.append(Prefix(digest=digest.hexdigest(), tokens=tokens, is_breakpoint=is_breakpoint))
        return prefixes

    def _input_usage(self, request: Block) -> Counter[str]:
        prefixes = self._prefixes(request)
        read = 0
        stored = []
        for index, prefix in enumerate(prefixes):
            if prefix.is_breakpoint and prefix.tokens >= _SHORTEST_CACHED:
                nearby = prefixes[max(0, index - _LOOK_BACK) : index + 1]
                read = max([read, *(earlier.tokens for earlier in nearby if earlier.digest in self._cache)])
                stored.append(prefix)
        self._cache.update(prefix.digest for prefix in stored)
        written = stored[-1].tokens - read if stored else 0
        fresh = prefixes[-1].tokens - read - written
        return Counter(input_tokens=fresh, cache_read_input_tokens=read, cache_creation_input_tokens=written)

    def answer(self, request: Block) -> Block:
        content = self._replies[len(self.usages)]
        usage = self._input_usage(request)
        usage["output_tokens"] = sum(self._count_tokens(_text(block)) for block in content)
        self.usages.append(usage)
        return {
            "id": f"msg_{len(self.usages)}",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": content,
            "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
            "usage": usage,
        }


def _events(message: Block) -> Iterator[Block]:
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            delta = {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
    yield {"type": "message_stop"}


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = self.server.answer(request)
        if request.get("stream"):
            kind = "text/event-stream"
            body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _events(message))
        else:
            kind = "application/json"
            body = json.dumps(message)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())
