"""The scenario's agent, for one session. `interop/src/lib.rs` describes the scenario."""

import asyncio
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema

CHUNKS = 50
OPTIONS = [
    schema.PermissionOption(option_id="no", name="No", kind="reject_once"),
    schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once"),
]

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
)


class Copier:
    def __init__(self) -> None:
        self.history: list[Update] = []
        self.cancelled = asyncio.Event()

    def on_connect(self, client: acp.Client) -> None:
        self.client = client

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        capabilities = schema.AgentCapabilities(load_session=True)
        return schema.InitializeResponse(protocol_version=1, agent_capabilities=capabilities)

    async def new_session(self, cwd: str, **_: Any) -> schema.NewSessionResponse:
        self.cwd = Path(cwd)
        return schema.NewSessionResponse(session_id="only")

    async def load_session(self, session_id: str, **_: Any) -> schema.LoadSessionResponse:
        for update in self.history:
            await self.client.session_update(session_id, update)
        return schema.LoadSessionResponse()

    async def cancel(self, **_: Any) -> None:
        self.cancelled.set()

    async def prompt(
        self, session_id: str, prompt: list[schema.TextContentBlock], **_: Any
    ) -> schema.PromptResponse:
        async def send(update: Update) -> None:
            self.history.append(update)
            await self.client.session_update(session_id, update)

        title = prompt[0].text
        self.history.append(schema.UserMessageChunk(content=prompt[0]))
        for index in range(CHUNKS):
            text = schema.TextContentBlock(text=f'{index} "é🦀"\n')
            await send(schema.AgentMessageChunk(content=text))
        await send(schema.ToolCallStart(tool_call_id=title, title=title))
        call = schema.ToolCallUpdate(tool_call_id=title, title=title)
        outcome = (await self.client.request_permission(session_id, call, OPTIONS)).outcome
        is_allowed = outcome.outcome == "selected" and outcome.option_id == "yes"
        if is_allowed:
            file = await self.client.read_text_file(session_id, str(self.cwd / "input.txt"))
            copy = str(self.cwd / f"{title}.txt")
            await self.client.write_text_file(session_id, copy, file.content)
        await send(
            schema.ToolCallProgress(
                tool_call_id=title, status="completed" if is_allowed else "failed"
            )
        )
        if outcome.outcome == "selected":
            return schema.PromptResponse(stop_reason="end_turn")
        await self.cancelled.wait()
        return schema.PromptResponse(stop_reason="cancelled")


if __name__ == "__main__":
    # The SDK's interface lists every method, and it answers -32601 for those left out.
    asyncio.run(acp.run_agent(cast(acp.Agent, Copier())))
