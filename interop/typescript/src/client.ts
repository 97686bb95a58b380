// The scenario's client, over any transport. `interop/src/lib.rs` describes the scenario.

import { readFile, writeFile } from "node:fs/promises";
import * as acp from "@agentclientprotocol/sdk";

function describe(update: acp.SessionUpdate): string {
  switch (update.sessionUpdate) {
    case "user_message_chunk":
    case "agent_message_chunk":
      return update.content.type === "text" ? update.content.text : "";
    case "tool_call":
      return update.title;
    case "tool_call_update":
      return update.status ?? "";
    default:
      return "";
  }
}

/** Plays the client in `cwd`, and gives its transcript. Given an `earlier` session, it only loads that. */
export function play(stream: acp.Stream, cwd: string, earlier?: string): Promise<string[]> {
  const transcript: string[] = [];
  return acp
    .client({ name: "interop" })
    .onNotification("session/update", ({ params: { update } }) => {
      transcript.push(`${update.sessionUpdate} ${describe(update)}`);
    })
    .onRequest("session/request_permission", async ({ params, agent }) => {
      const { title } = params.toolCall;
      transcript.push(`permission ${title}`);
      const option = params.options.find(({ kind }) => kind === `${title}_once`);
      if (option) return { outcome: { outcome: "selected", optionId: option.optionId } };
      await agent.notify("session/cancel", { sessionId: params.sessionId });
      return { outcome: { outcome: "cancelled" } };
    })
    .onRequest("fs/read_text_file", async ({ params }) => ({
      content: await readFile(params.path, "utf8"),
    }))
    .onRequest("fs/write_text_file", async ({ params }) => {
      await writeFile(params.path, params.content);
      return {};
    })
    .connectWith(stream, async (agent) => {
      await agent.request("initialize", {
        protocolVersion: acp.PROTOCOL_VERSION,
        clientCapabilities: { fs: { readTextFile: true, writeTextFile: true } },
      });
      const sessionId =
        earlier ?? (await agent.request("session/new", { cwd, mcpServers: [] })).sessionId;
      for (const text of earlier ? [] : ["allow", "reject", "cancel"]) {
        const { stopReason } = await agent.request("session/prompt", {
          sessionId,
          prompt: [{ type: "text", text }],
        });
        transcript.push(`stop ${stopReason}`);
      }
      await agent.request("session/load", { sessionId, cwd, mcpServers: [] });
      return [...transcript, "loaded"];
    });
}
