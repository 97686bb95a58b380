// The scenario's agent, for one session. `interop/src/lib.rs` describes the scenario.

import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import * as acp from "@agentclientprotocol/sdk";

const CHUNKS = 50;
const OPTIONS: acp.PermissionOption[] = [
  { optionId: "no", name: "No", kind: "reject_once" },
  { optionId: "yes", name: "Yes", kind: "allow_once" },
];

export function copier(): acp.AgentApp {
  const history: acp.SessionUpdate[] = [];
  const events = new EventEmitter();
  let cwd = "";

  async function turn(
    { sessionId, prompt }: acp.PromptRequest,
    client: acp.AgentContext,
  ): Promise<acp.PromptResponse> {
    const [content] = prompt;
    if (content?.type !== "text") throw acp.RequestError.invalidParams();
    const cancelled = once(events, "cancel");
    const send = (update: acp.SessionUpdate): Promise<void> => {
      history.push(update);
      return client.notify("session/update", { sessionId, update });
    };
    history.push({ sessionUpdate: "user_message_chunk", content });
    for (let index = 0; index < CHUNKS; index++) {
      const text = `${index} "é🦀"\n`;
      await send({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
    }
    const toolCall = { toolCallId: content.text, title: content.text };
    await send({ sessionUpdate: "tool_call", ...toolCall });
    const question: acp.RequestPermissionRequest = { sessionId, toolCall, options: OPTIONS };
    const { outcome } = await client.request("session/request_permission", question);
    const isAllowed = outcome.outcome === "selected" && outcome.optionId === "yes";
    if (isAllowed) {
      const file = await client.request("fs/read_text_file", {
        sessionId,
        path: join(cwd, "input.txt"),
      });
      const path = join(cwd, `${content.text}.txt`);
      await client.request("fs/write_text_file", { sessionId, path, content: file.content });
    }
    const status = isAllowed ? "completed" : "failed";
    await send({ sessionUpdate: "tool_call_update", toolCallId: toolCall.toolCallId, status });
    if (outcome.outcome === "selected") return { stopReason: "end_turn" };
    await cancelled;
    return { stopReason: "cancelled" };
  }

  return acp
    .agent({ name: "copier" })
    .onRequest("initialize", () => ({
      protocolVersion: acp.PROTOCOL_VERSION,
      agentCapabilities: { loadSession: true },
    }))
    .onRequest("session/new", ({ params }) => {
      cwd = params.cwd;
      return { sessionId: "only" };
    })
    .onRequest("session/load", async ({ params: { sessionId }, client }) => {
      for (const update of history) await client.notify("session/update", { sessionId, update });
      return {};
    })
    .onRequest("session/prompt", ({ params, client }) => turn(params, client))
    .onNotification("session/cancel", () => void events.emit("cancel"));
}
