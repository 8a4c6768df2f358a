// Runs inside a played sandbox, as Daytona's toolbox does, and carries its proxy connections out.
import { spawn } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import net from "node:net";
import { dirname } from "node:path";
import { buffer, json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";

/** The command is a shell's input, and the answer waits until nothing holds that shell's output open. */
async function execute({ command, env, timeout }) {
  const child = spawn("/bin/sh", ["-c", "exec bash 2>&1"], { env, detached: true });
  const output = [];
  child.stdout.on("data", (chunk) => output.push(chunk));
  child.stdin.on("error", () => {}).end(command);
  let isLate = false;
  const timer = timeout && setTimeout(() => (isLate = process.kill(-Number(child.pid), "SIGKILL")), timeout * 1000);
  const exitCode = await new Promise((resolve) => child.on("close", resolve));
  clearTimeout(timer);
  return isLate ? "timeout" : { exitCode: exitCode ?? -1, result: Buffer.concat(output).toString() };
}

async function answer(request, response) {
  const path = decodeURIComponent(request.url.slice(1));
  if (request.method === "POST") return response.end(JSON.stringify(await execute(await json(request))));
  if (request.method === "GET") return response.end(readFileSync(path));
  mkdirSync(request.method === "MKCOL" ? path : dirname(path), { recursive: true });
  if (request.method === "PUT") writeFileSync(path, await buffer(request));
  response.end();
}

net
  .createServer((inner) => {
    const outer = net.connect("/run/played/proxy");
    pipeline(inner, outer, inner).catch(() => {});
  })
  .listen(18080, "127.0.0.1");

createServer((request, response) => {
  answer(request, response).catch((error) => response.writeHead(400).end(error.code));
}).listen("/run/played/toolbox", () => console.log("ready"));
