// Either role of the scenario, on standard input and output.

import { spawn } from "node:child_process";
import { copier } from "./agent.ts";
import { play } from "./client.ts";
import { lines } from "./lines.ts";

const [role, cwd, program, ...rest] = process.argv.slice(2);
if (role === "agent") {
  copier().connect(lines(process.stdout, process.stdin));
} else if (role === "client" && cwd && program) {
  const agent = spawn(program, rest, { stdio: ["pipe", "pipe", "inherit"] });
  console.log(JSON.stringify(await play(lines(agent.stdin, agent.stdout), cwd)));
  agent.stdin.end();
} else {
  throw new Error("usage: stdio.ts agent | client CWD AGENT...");
}
