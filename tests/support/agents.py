"""Real coding agents, where they are installed. Each runs in bubblewrap's loopback-only network, with no key."""

import shutil

import pytest

from sol_kernel.workers.acp.profiles import PROFILES

SELECTORS = {
    "opencode": "scripted/coder",
    "codex": "openai/gpt-5.5",
    "claude": "anthropic/claude-sonnet-4-5",
    "gemini": "google/gemini-2.5-pro",
}


def use_agent(shop, server, name, **more):
    for program in (PROFILES[name].argv[0], "bwrap"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    entry = server.entry(agent=name, base_url=server.url if name in ("opencode", "codex") else server.origin, **more)
    shop.models({SELECTORS[name]: entry})
    shop.configure(sandbox={"backend": "bubblewrap"})
