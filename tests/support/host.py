"""A stand-in for Prime Agent's host, with the traps that the real one was seen to have."""

import asyncio
import json
import subprocess
import sys
import threading
import types
import urllib.request
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError

# The older generation's bridge: one comm for each request, answered on the control channel.
COMM_BRIDGE = """
import asyncio
import comm
from IPython import get_ipython

async def host_request(kind, payload=None):
    kernel, loop = get_ipython().kernel, asyncio.get_running_loop()
    kernel.control_handlers.setdefault("comm_msg", kernel.comm_manager.comm_msg)
    answer = loop.create_future()
    channel = comm.create_comm(target_name="host.request", primary=False)
    channel.on_msg(lambda message: loop.call_soon_threadsafe(answer.set_result, message["content"]["data"]))
    channel.open({**(payload or {}), "type": kind})
    reply = await answer
    if reply.pop("status") == "error":
        raise RuntimeError(reply["error"])
    return reply
"""


class Child:
    def __init__(self, host, name, model, thinking):
        self.host = host
        self.name = name
        self.model = model
        self.folder = host.session / f"sub-{len(host.children)}"
        self.folder.mkdir()
        self.status = "running"
        self.active = False
        self.deleted = False
        self.messages = []
        self.log({"type": "thinking_level_change", "thinkingLevel": thinking or "low"})

    def log(self, entry):
        # A stopped child may finish its last call after the test has ended, and its files are gone.
        with suppress(FileNotFoundError), (self.folder / "transcript.jsonl").open("a") as file:
            file.write(json.dumps(entry) + "\n")

    def tell(self, text):
        self.active = True
        self.messages.append({"role": "user", "content": text})
        self.log({"type": "message", "message": self.messages[-1]})
        threading.Thread(target=self._work, daemon=True).start()

    def _work(self):
        workspace = self.messages[0]["content"].rpartition("copy of the project: ")[2].partition("\n")[0]
        while not self.deleted and (call := self._ask()):
            script = json.loads(call["function"]["arguments"])["command"]
            if subprocess.run(["sh", "-c", script], cwd=workspace, check=False).returncode < 0:
                self.status = "error"
                break
            self.log({"type": "message", "message": {"role": "toolResult"}})
        if self.status != "error":
            self.status = "completed"  # even if every call failed
        self.active = False

    def _ask(self):
        model = self.model.partition("/")[2]
        body = {"model": model, "messages": self.messages, "tools": [{"function": {"name": "shell"}}]}
        said = {"role": "assistant", "model": model, "content": []}
        try:
            request = urllib.request.Request(f"{self.host.server.url}/chat/completions", json.dumps(body).encode())
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                reply = json.load(response)
        except (HTTPError, ValueError, OSError) as error:
            self.log({"type": "message", "message": {**said, "stopReason": "error", "errorMessage": str(error)}})
            return None
        message = reply["choices"][0]["message"]
        usage = {
            "input": 800,
            "output": 50,
            "cacheRead": 200,
            "cacheWrite": 0,
            "totalTokens": 1050,
            "cost": {"total": 0.0014},
        }
        said |= {
            "model": reply["model"],
            "usage": usage,
            "content": [{"type": "text", "text": message["content"] or ""}],
        }
        self.log(
            {"type": "message", "message": {**said, "stopReason": "toolUse" if "tool_calls" in message else "stop"}}
        )
        return message.get("tool_calls", [None])[0]


class Host:
    def __init__(self, folder, server, effort="high"):
        self.server = server
        self.children = {}
        self.lacks = set()
        self.session = Path(folder, "agent/session-artifacts/parent-id")
        self.session.mkdir(parents=True)
        sessions = Path(folder, "agent/sessions")
        sessions.mkdir()
        rows = [{"id": "parent-id"}, *([{"type": "thinking_level_change", "thinkingLevel": effort}] if effort else [])]
        (sessions / "another-name.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.models = [*(f"filler/model-{n}" for n in range(30)), "hosted/coder"]
        self.env = {
            "RLM_DEPTH": "0",
            "RLM_MAX_DEPTH": "1",
            "RLM_SESSION_DIR": str(self.session),
            "PRIME_AGENT_INTERNAL_TOKEN": "daemon-token-4711",
        }

    def answer(self, kind, payload):
        child = self.children.get(payload.get("target") or payload.get("receiver_name"))
        match "" if kind in self.lacks else kind:
            case "model.info":
                return {"provider": "hosted", "id": "parent"}
            case "rlm.find_models":
                return {"models": [{"selector": s} for s in self.models if payload["query"] in s][: payload["limit"]]}
            case "rlm.list_subagents":
                living = (c for c in self.children.values() if not c.deleted)
                return {
                    "subagents": [
                        {"session_name": c.name, "session_dir": str(c.folder), "status": c.status} for c in living
                    ]
                }
            case "rlm.run":
                options = payload["kwargs"]
                if (
                    None in options.values()
                    or options.keys() - {"name", "model", "thinking"}
                    or options["name"] in self.children
                ):
                    raise RuntimeError("Unsupported rlm.run kwargs")
                child = self.children[options["name"]] = Child(
                    self, options["name"], options["model"], options.get("thinking")
                )
                child.tell(payload["prompt"])
                return {"name": child.name, "session_dir": str(child.folder), "model": child.model}
            case "agent_message.send" if child and len(payload["message"]) <= 16384:
                child.tell(payload["message"])
                return {"deliveryStatus": "delivered"}
            case "agent_observe.get" if child:
                return {"agent": {"isSessionActive": child.active}}
            case "rlm.delete_subagent" if child:
                child.deleted = True
                return {}
            case "agent_message.send" | "agent_observe.get" | "rlm.delete_subagent":
                raise RuntimeError("No child matches")
        raise RuntimeError(f'host request type "{kind}" is not available in this session')

    def serve_repl(self, monkeypatch):
        """The newer generation: no IPython, and replies that resolve only on the kernel's own loop."""
        home = asyncio.get_running_loop()

        async def host_request(kind, payload=None):
            assert asyncio.get_running_loop() is home, "this request would hang for ever"
            if kind != "rlm.collect":
                return self.answer(kind, payload or {})
            for _ in range(payload["timeout_ms"] // 10):
                if self.children[payload["targets"][0]].status != "running":
                    break
                await asyncio.sleep(0.01)
            return {"results": []}

        monkeypatch.setitem(sys.modules, "rlm", types.SimpleNamespace(host_request=host_request, __spec__=None))
        monkeypatch.setitem(sys.modules, "rlm.repl", types.SimpleNamespace(is_active=lambda: True))
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    def serve_comms(self, kernel):
        def reply(message):
            payload = dict(message["content"]["data"])
            try:
                data = {"status": "ok", **self.answer(payload.pop("type"), payload)}
            except RuntimeError as error:
                data = {"status": "error", "error": str(error)}
            content = {"comm_id": message["content"]["comm_id"], "data": data}
            kernel.client.control_channel.send(kernel.client.session.msg("comm_msg", content))

        kernel.on_comm = reply
