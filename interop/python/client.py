"""The scenario's client: `client.py CWD AGENT...` prints its transcript."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema


def describe(update: object) -> str:
    match update:
        case schema.UserMessageChunk() | schema.AgentMessageChunk():
            return update.content.text if update.content.type == "text" else ""
        case schema.ToolCallStart():
            return update.title
        case schema.ToolCallProgress():
            return update.status or ""
    return ""


class Player:
    def __init__(self) -> None:
        self.transcript: list[str] = []

    def on_connect(self, agent: acp.Agent) -> None:
        self.agent = agent

    async def session_update(self, update: Any, **_: Any) -> None:
        self.transcript.append(f"{update.session_update} {describe(update)}")

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        self.transcript.append(f"permission {tool_call.title}")
        for option in options:
            if option.kind == f"{tool_call.title}_once":
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        await self.agent.cancel(session_id=session_id)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def read_text_file(self, path: str, **_: Any) -> schema.ReadTextFileResponse:
        return schema.ReadTextFileResponse(content=Path(path).read_bytes().decode())

    async def write_text_file(
        self, path: str, content: str, **_: Any
    ) -> schema.WriteTextFileResponse:
        Path(path).write_bytes(content.encode())
        return schema.WriteTextFileResponse()

    async def play(self, cwd: str) -> list[str]:
        files = schema.FileSystemCapabilities(read_text_file=True, write_text_file=True)
        await self.agent.initialize(
            protocol_version=1, client_capabilities=schema.ClientCapabilities(fs=files)
        )
        session_id = (await self.agent.new_session(cwd=cwd, mcp_servers=[])).session_id
        for text in ["allow", "reject", "cancel"]:
            response = await self.agent.prompt(
                session_id=session_id, prompt=[schema.TextContentBlock(text=text)]
            )
            self.transcript.append(f"stop {response.stop_reason}")
        await self.agent.load_session(session_id=session_id, cwd=cwd, mcp_servers=[])
        return [*self.transcript, "loaded"]


async def main(cwd: str, *agent: str) -> None:
    player = Player()
    # The SDK's interface lists every method, and it answers -32601 for those left out.
    async with acp.spawn_agent_process(cast(acp.Client, player), *agent):
        print(json.dumps(await player.play(cwd)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
