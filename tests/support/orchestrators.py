"""A real coding agent as the orchestrator, with a scripted model. Run this file in a loopback-only network.

It takes the agent's name, its program, the project and a scratch home, and prints what the model was shown, as JSON.
"""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from sol_kernel.workers.acp.profiles import PROFILES, Wanted
from support.command import COMMAND
from support.model_server import Call, ModelServer, Say, tool_names
from support.shop import PRICE, TASK

ACCEPT = "from shop.price import total\nassert total([(7, 3)]) == 21\n"
PROMPT = "Have total() fixed by a worker."
MODELS = {"opencode": "coder", "codex": "coder", "claude": "claude-sonnet-5-5"}


def results_in(body):
    """What the model has been told by its tools, in any of the three protocols."""
    results = []
    for message in body.get("messages") or body.get("input"):
        content = message.get("content")
        if message.get("role") == "tool":
            results.append(content)
        elif message.get("type") == "function_call_output":
            results.append(message["output"])
        elif isinstance(content, list):
            results += [block["content"] for block in content if block.get("type") == "tool_result"]
    return [each if isinstance(each, str) else "\n".join(part.get("text", "") for part in each) for each in results]


def orchestrate(body):
    offered = tool_names(body)
    if "ToolSearch" in offered and not results_in(body):  # Claude loads a server's tools on request
        wanted = ",".join(f"mcp__sol__{tool}" for tool in ("delegate", "wait", "correct", "verdict"))
        return Call("ToolSearch", {"query": f"select:{wanted}", "max_results": 5})
    step = next_step(our_results_in(body))
    return replace(step, namespace="mcp__sol") if isinstance(step, Call) and "mcp__sol" in offered else step


def our_results_in(body):
    return results_in(body)[1:] if "ToolSearch" in tool_names(body) else results_in(body)


def next_step(results):
    if not results:
        return Call("delegate", {"task": TASK, "owns": [PRICE], "accept": ACCEPT})
    episodes = re.findall(r"ep-[0-9a-f]+", results[-1])
    if waiting := re.search(r"For its result: wait\(id='(.+?)'", results[-1]):
        return Call("wait", {"id": waiting[1]})
    if not episodes or "Shipped" in results[-1] or len(results) > 12:
        return Say("Done.")
    if "confirmed" in results[-1].lower() and "price * qty" in results[-1]:
        return Call("verdict", {"outcome": "ship", "id": episodes[0]})
    return Call("correct", {"id": episodes[0], "text": "Multiply, please."})


def opencode(program, env, server_command):
    config = json.loads(env["OPENCODE_CONFIG_CONTENT"])
    config["mcp"] = {"sol": {"type": "local", "command": server_command}}
    env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    env["npm_config_offline"] = "true"
    return [program, "run", PROMPT]


def claude(program, env, server_command):
    subprocess.run([program, "mcp", "add", "sol", "--", *server_command], env=env, check=True, stdout=sys.stderr)
    return [program, "-p", PROMPT, "--allowedTools", "mcp__sol"]


def codex(program, env, server_command):
    command, *arguments = server_command
    with Path(env["HOME"], ".codex/config.toml").open("a") as config:
        config.write(f"[mcp_servers.sol]\ncommand = {json.dumps(command)}\nargs = {json.dumps(arguments)}\n")
        config.write('env_vars = ["SOL_HOME"]\nrequired = true\nstartup_timeout_sec = 60\n')
        config.write('default_tools_approval_mode = "approve"\n')
    return [program, "exec", PROMPT]


def main(agent, program, project, home):
    os.chdir(project)
    with ModelServer() as server:
        server.decide = orchestrate
        url = server.origin if agent == "claude" else server.url
        wanted = Wanted(provider="scripted", model=MODELS[agent], base_url=url, key="dummy", workspace=project)
        setup = PROFILES[agent].setup(wanted)
        for name, text in setup.files.items():
            Path(home, name).parent.mkdir(parents=True, exist_ok=True)
            Path(home, name).write_text(text)
        env = {**os.environ, **setup.env, "HOME": home, "TMPDIR": home, "PWD": project}
        server_command = [*COMMAND, "mcp"]
        argv = {"opencode": opencode, "claude": claude, "codex": codex}[agent](program, env, server_command)
        done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=240, check=False)
        last = server.requests[-1]
        print(json.dumps({"status": done.returncode, "results": our_results_in(last), "request": last}))


if __name__ == "__main__":
    main(*sys.argv[1:])
