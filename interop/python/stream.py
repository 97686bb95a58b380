"""The benchmark's peer.

`stream.py TEXT_FILE UPDATES SESSIONS TURNS` times numbered chunks from a second process of its own.
"""

import asyncio
import json
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema

REST = Path(sys.argv[1]).read_text()[10:]
UPDATES = int(sys.argv[2])


class Streamer:
    def __init__(self) -> None:
        self.ids = count()

    def on_connect(self, client: acp.Client) -> None:
        self.client = client

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(protocol_version=1)

    async def new_session(self, **_: Any) -> schema.NewSessionResponse:
        return schema.NewSessionResponse(session_id=f"{next(self.ids):036}")

    async def prompt(self, session_id: str, **_: Any) -> schema.PromptResponse:
        for index in range(UPDATES):
            text = schema.TextContentBlock(text=f"{index:010}{REST}")
            await self.client.session_update(session_id, schema.AgentMessageChunk(content=text))
        return schema.PromptResponse(stop_reason="end_turn")


class Checker:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        text = update.content.text
        if int(text[:10]) == self.counts[session_id] % UPDATES and len(text) == len(REST) + 10:
            self.counts[session_id] += 1


async def measure(sessions: int, turns: int) -> float:
    checker = Checker()
    # The SDK's interfaces list every method, and it answers -32601 for those left out.
    spawned = acp.spawn_agent_process(cast(acp.Client, checker), sys.executable, *sys.argv[:3])
    async with spawned as (agent, _process):
        await agent.initialize(protocol_version=1)
        ids = [(await agent.new_session(cwd="/")).session_id for _ in range(sessions)]

        async def drive(session_id: str) -> None:
            for _ in range(turns):
                await agent.prompt(session_id=session_id, prompt=[])

        started = time.perf_counter()
        await asyncio.gather(*map(drive, ids))
        if any(checker.counts[session_id] != UPDATES * turns for session_id in ids):
            raise RuntimeError("updates were lost or out of order")
        return time.perf_counter() - started


if __name__ == "__main__":
    if sys.argv[3:]:
        print(json.dumps({"seconds": asyncio.run(measure(*map(int, sys.argv[3:])))}))
    else:
        asyncio.run(acp.run_agent(cast(acp.Agent, Streamer())))
