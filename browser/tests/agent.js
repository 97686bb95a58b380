// An agent whose prompt is its script: a JSON list of steps, each one of
// {update}, {ask: permission parameters}, {count: that many numbered paragraphs} and {until: a file exists}.

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const answers = new Map();
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));

async function play({ sessionId, prompt }) {
  const tell = (update) => send({ method: "session/update", params: { sessionId, update } });
  const say = (text) =>
    tell({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
  for (const { update, ask, count = 0, until } of JSON.parse(prompt[0].text)) {
    if (update) tell(update);
    for (let index = 0; index < count; index++) say(`n${index}${index % 10 === 9 ? "\n\n" : " "}`);
    while (until && !existsSync(until)) await sleep(20);
    if (ask) {
      const id = randomUUID();
      send({ id, method: "session/request_permission", params: { sessionId, ...ask } });
      await new Promise((resolve) => answers.set(id, resolve));
    }
  }
  return { stopReason: "end_turn" };
}

const methods = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: {} }),
  "session/new": () => ({ sessionId: randomUUID() }),
  "session/prompt": play,
};

createInterface({ input: process.stdin })
  .on("close", () => process.exit())
  .on("line", async (line) => {
    const { id, method, params } = JSON.parse(line);
    if (method === undefined) answers.get(id)?.();
    else if (method in methods) send({ id, result: await methods[method](params) });
    else if (id !== undefined) send({ id, error: { code: -32601, message: "Method not found" } });
  });
