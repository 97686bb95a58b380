// The benchmark's peer: `stream.ts TEXT_FILE UPDATES SESSIONS TURNS` times numbered chunks from a
// second process of its own.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import * as acp from "@agentclientprotocol/sdk";
import { lines } from "./lines.ts";

const [file = "", ...numbers] = process.argv.slice(2);
const [updates = 0, sessions = 0, turns = 0] = numbers.map(Number);
const rest = readFileSync(file, "utf8").slice(10);

function serve(): void {
  let made = 0;
  acp
    .agent({ name: "streamer" })
    .onRequest("initialize", () => ({ protocolVersion: acp.PROTOCOL_VERSION }))
    .onRequest("session/new", () => ({ sessionId: String(made++).padStart(36, "0") }))
    .onRequest("session/prompt", async ({ params: { sessionId }, client }) => {
      for (let index = 0; index < updates; index++) {
        const text = String(index).padStart(10, "0") + rest;
        const update: acp.SessionUpdate = {
          sessionUpdate: "agent_message_chunk",
          content: { type: "text", text },
        };
        await client.notify("session/update", { sessionId, update });
      }
      return { stopReason: "end_turn" };
    })
    .connect(lines(process.stdout, process.stdin));
}

async function measure(): Promise<number> {
  const words = [...process.argv.slice(1, 3), String(updates)];
  const child = spawn(process.execPath, words, { stdio: ["pipe", "pipe", "inherit"] });
  const counts = new Map<string, number>();
  const seconds = await acp
    .client({ name: "counter" })
    .onNotification("session/update", ({ params: { sessionId, update } }) => {
      assert(update.sessionUpdate === "agent_message_chunk" && update.content.type === "text");
      const [count, { text }] = [counts.get(sessionId) ?? 0, update.content];
      assert(Number(text.slice(0, 10)) === count % updates && text.length === rest.length + 10);
      counts.set(sessionId, count + 1);
    })
    .connectWith(lines(child.stdin, child.stdout), async (agent) => {
      await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
      const ids: string[] = [];
      while (ids.length < sessions) {
        ids.push((await agent.request("session/new", { cwd: "/", mcpServers: [] })).sessionId);
      }
      const started = performance.now();
      const drive = async (sessionId: string): Promise<void> => {
        for (let turn = 0; turn < turns; turn++) {
          await agent.request("session/prompt", { sessionId, prompt: [] });
        }
      };
      await Promise.all(ids.map(drive));
      await new Promise(setImmediate);
      assert(ids.every((id) => counts.get(id) === updates * turns));
      return (performance.now() - started) / 1000;
    });
  child.stdin.end();
  return seconds;
}

if (sessions === 0) serve();
else console.log(JSON.stringify({ seconds: await measure() }));
