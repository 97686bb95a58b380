// Either role of the scenario, on standard input and output.

import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import { ndJsonStream, type Stream } from "@agentclientprotocol/sdk";
import { copier } from "./agent.js";
import { play } from "./client.js";

function lines(output: Writable, input: Readable): Stream {
  return ndJsonStream(Writable.toWeb(output), Readable.toWeb(input) as ReadableStream<Uint8Array>);
}

const [role, cwd, program, ...rest] = process.argv.slice(2);
if (role === "agent") {
  copier().connect(lines(process.stdout, process.stdin));
} else if (role === "client" && cwd && program) {
  const agent = spawn(program, rest, { stdio: ["pipe", "pipe", "inherit"] });
  console.log(JSON.stringify(await play(lines(agent.stdin, agent.stdout), cwd)));
  agent.stdin.end();
} else {
  throw new Error("usage: stdio.js agent | client CWD AGENT...");
}
