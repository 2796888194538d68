"""The least agent that ACP allows: each prompt runs the script in its first argument."""

import asyncio
import subprocess
import sys

import acp
from acp import schema


class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, **_):
        return acp.NewSessionResponse(session_id="only", config_options=self._options("default"))

    async def set_config_option(self, value, **_):
        return acp.SetSessionConfigOptionResponse(config_options=self._options("dear" if sys.argv[2:] else value))

    def _options(self, model):
        return [
            {"type": "select", "id": "m", "name": "Model", "category": "model", "currentValue": model, "options": []}
        ]

    async def prompt(self, session_id, **_):
        said = subprocess.run(["sh", "-c", sys.argv[1]], capture_output=True, text=True, check=False).stdout
        content = schema.TextContentBlock(type="text", text=said)
        await self.client.session_update(
            session_id, schema.AgentMessageChunk(session_update="agent_message_chunk", content=content)
        )
        return acp.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))
