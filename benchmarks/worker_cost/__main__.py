"""Plays one scripted task through the builtin worker and through mini-swe-agent, and prints what each costs.

Run it as `python -m benchmarks.worker_cost VENV`, where VENV has mini-swe-agent. It needs bubblewrap.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import genai_prices
import tomli_w

import sol_kernel
from benchmarks.tokens import token_counter
from benchmarks.worker_cost import script
from benchmarks.worker_cost.endpoint import Block, Endpoint

MODEL = "claude-sonnet-5-5"
SELECTOR = f"anthropic/{MODEL}"
TIMEOUT_SECONDS = 300
PATH = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
COLUMNS = {
    "input_tokens": "Fresh",
    "cache_creation_input_tokens": "Cache writes",
    "cache_read_input_tokens": "Cache reads",
    "output_tokens": "Output",
}


def leave_the_network() -> None:
    """Start this program again with loopback alone and an empty environment, unless that is done."""
    if [name for _, name in socket.if_nameindex()] == ["lo"] or "SOL_BENCHMARK_ISOLATED" in os.environ:
        return
    bwrap = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    env = ["env", "-i", f"PATH={PATH}", "LANG=C.UTF-8", "SOL_BENCHMARK_ISOLATED=1"]
    os.execvp("bwrap", [*bwrap, *env, sys.executable, *sys.orig_argv[1:]])


def reply(number: int, thought: str, tool: str | None, arguments: Block) -> list[Block]:
    blocks: list[Block] = [{"type": "text", "text": thought}]
    if tool:
        blocks.append({"type": "tool_use", "id": f"toolu_{number}", "name": tool, "input": arguments})
    return blocks


async def run_builtin(root: Path, home: Path, url: str) -> None:
    home.mkdir()
    config = {"allowlist": [SELECTOR], "models": {SELECTOR: {"base_url": url}}}
    (home / "config.toml").write_text(tomli_w.dumps(config))
    os.environ["SOL_HOME"] = str(home)
    episode = await sol_kernel.attach(root).delegate(script.TASK, owns=[script.SOURCE, script.TESTS])
    packet = await episode.wait(TIMEOUT_SECONDS)
    if packet.blockers or packet.facts["grade"] != "model-tested":
        sys.exit(f"The builtin worker's change is not proven by its tests.\n{packet}")
    await episode.close("ship")


def run_mini(venv: Path, root: Path, home: Path, url: str) -> None:
    home.mkdir()
    env = {
        "PATH": PATH,
        "HOME": str(home),
        "ANTHROPIC_API_BASE": url,
        "ANTHROPIC_API_KEY": "dummy",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "MSWEA_COST_TRACKING": "ignore_errors",  # its own sum fails with some versions of LiteLLM; the endpoint bills
        "MSWEA_CONFIGURED": "true",  # skips the questions of a first run
    }
    argv = [venv / "bin/mini", "--yolo", "--exit-immediately", "--model", SELECTOR, "--task", script.TASK]
    done = subprocess.run(
        argv, cwd=root, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    if done.returncode:
        sys.exit(f"mini-swe-agent failed.\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def dollars(usage: Counter[str]) -> float:
    tokens = genai_prices.Usage(
        input_tokens=usage.total() - usage["output_tokens"],
        cache_read_tokens=usage["cache_read_input_tokens"],
        cache_write_tokens=usage["cache_creation_input_tokens"],
        output_tokens=usage["output_tokens"],
    )
    return float(genai_prices.calc_price(tokens, MODEL, provider_id="anthropic").total_price)


def cost_of(endpoint: Endpoint) -> float:
    return sum(dollars(usage) for usage in endpoint.usages)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def print_costs(endpoints: dict[str, Endpoint]) -> None:
    titles = ["Harness", "Requests", "Characters of tool results", *COLUMNS.values(), "Cost"]
    print_row(*titles)
    print("|---" * len(titles) + "|")
    for name, endpoint in endpoints.items():
        total = sum(endpoint.usages, Counter())
        shown = sum(map(len, endpoint.results.values()))
        counts = [f"{total[column]:,}" for column in COLUMNS]
        print_row(name, len(endpoint.usages), f"{shown:,}", *counts, f"${cost_of(endpoint):.4f}")


def diff_of(root: Path) -> bytes:
    return subprocess.run(["git", "diff"], cwd=root, capture_output=True, check=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path, help="a virtual environment that has mini-swe-agent")
    parser.add_argument("--results", action="store_true", help="also print each tool result")
    options = parser.parse_args()
    venv = options.venv.absolute()
    installed = next(venv.glob("lib/*/site-packages/mini_swe_agent-*.dist-info"), None)
    if not installed:
        parser.error(f"{venv} does not have mini-swe-agent")
    leave_the_network()
    count_tokens = token_counter(venv)

    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder).resolve()
        script.lay_out(top / "ours")
        script.lay_out(top / "mini")
        steps = list(enumerate(script.steps_for(top / "ours"), start=1))
        our_replies = [reply(number, step.thought, step.tool, step.arguments) for number, step in steps]
        mini_replies = [reply(number, step.thought, "bash", {"command": step.command}) for number, step in steps]
        with (
            Endpoint(our_replies, count_tokens) as ours,
            Endpoint(mini_replies, count_tokens) as mini,
            ThreadPoolExecutor() as pool,
        ):
            running = pool.submit(run_mini, venv, top / "mini", top / "mini-home", mini.url)
            asyncio.run(run_builtin(top / "ours", top / "our-home", ours.url))
            running.result()
        if diff_of(top / "ours") != diff_of(top / "mini"):
            sys.exit("The two harnesses made different changes.")

    endpoints = {"Builtin worker": ours, installed.stem.replace("mini_swe_agent-", "mini-swe-agent "): mini}
    for name, endpoint in endpoints.items():
        if options.results:
            for call, result in endpoint.results.items():
                print(f"=== {name}, {call}: {count_tokens(result)} tokens\n{result}")
        if len(endpoint.usages) != len(steps):
            sys.exit(f"{name} did not play every step.")
    # A call that the tool rejects is cheap, and would flatter the builtin worker.
    rejected = [result for result in ours.results.values() if result.startswith("Error:")]
    if rejected:
        sys.exit(f"The script no longer fits the builtin worker's tools: {rejected}")
    print_costs(endpoints)
    print(f"\nBoth made the same change. The builtin worker cost {cost_of(ours) / cost_of(mini):.0%} as much.")


if __name__ == "__main__":
    main()
