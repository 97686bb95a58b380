// The scenario's client, on WebSocket or Streamable HTTP. Its token is in TURNWIRE_TOKEN.

import { createHttpStream } from "@agentclientprotocol/sdk/experimental/http-client";
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import { WebSocket } from "ws";
import { play } from "./client.ts";

const [url, cwd, earlier] = process.argv.slice(2);
if (!url || !cwd) throw new Error("usage: network.ts URL CWD [SESSION]");

const headers = { Authorization: `Bearer ${process.env.TURNWIRE_TOKEN}` };
const stream = url.startsWith("ws")
  ? createWebSocketStream(url, { headers, WebSocket })
  : createHttpStream(url, { headers });
console.log(JSON.stringify(await play(stream, cwd, earlier)));
