import { execFile, spawnSync } from "node:child_process";
import dns from "node:dns/promises";
import { once } from "node:events";
import { syncBuiltinESMExports } from "node:module";
import { type AddressInfo, connect, createServer, isIP } from "node:net";
import { pino } from "pino";
import { onTestFinished, type TestContext, vi } from "vitest";
import { z } from "zod";
import { type Access, createEgress } from "../../../src/sandbox/egress/egress.ts";
import { secretVariables, tenantGrants } from "../../../src/sandbox/egress/grants.ts";
import { egressSettings } from "../../../src/sandbox/egress/settings.ts";
import { testDatabase } from "../../support/database.ts";
import { tempFolder } from "../../support/folders.ts";
import { testAuthorityFile } from "../../support/tls-server.ts";

export const TOKEN = "tok_5Xq/9+Zr$&Lm2Vb7Nc4Hs8Kd";
export const log = pino({ level: "silent" });
export const settingsOf = (given: object) => z.object(egressSettings).parse(given);

export function needs({ skip }: TestContext, ...programs: string[]) {
  for (const program of programs) skip(spawnSync(program, ["--version"]).status !== 0, `${program} is not installed`);
}

/** No name is looked up for real: these lead to loopback, and all others are unknown. */
export function resolveToLoopback(...names: string[]) {
  const lookup = vi.spyOn(dns, "lookup").mockImplementation((async (name: string) => {
    if (!isIP(name) && !names.includes(name)) throw new Error("ENOTFOUND");
    return [{ address: isIP(name) ? name : "127.0.0.1", family: 4 }];
  }) as never);
  syncBuiltinESMExports();
  onTestFinished(() => {
    lookup.mockRestore();
    syncBuiltinESMExports();
  });
}

export function runProgram(program: string, args: string[], options: { env: NodeJS.ProcessEnv; cwd?: string }) {
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(program, args, options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
    child.stdin!.end();
  });
}

/** The server's variables, with nothing of the machine's own settings for pip and npm. */
export async function serverEnv(env: NodeJS.ProcessEnv = {}) {
  const own = { HOME: tempFolder(), PIP_CONFIG_FILE: "/dev/null", NODE_EXTRA_CA_CERTS: await testAuthorityFile() };
  return { PATH: process.env.PATH, ...own, TOKEN, ...env };
}

/** A gateway on a port of its own, with every grant loaded, and a shell that has the variables of a sandbox. */
export async function startGateway({
  grants = [] as object[],
  env = {} as NodeJS.ProcessEnv,
  config: more = {},
  indexes = "none" as Access["indexes"],
}) {
  const named = grants.map((grant, index) => ({ skill: `skill-${index}`, source: "upload", ...grant }));
  const options = { config: settingsOf({ grants: named, ...more }), env: await serverEnv(env), log };
  const egress = createEgress({ db: await testDatabase(), ...options });
  const granted = named.map(({ skill }) => tenantGrants("default", options).byName(skill));
  const access: Access = { granted, withSecrets: true, indexes };
  const refusals: string[] = [];
  const gateway = egress.gateway(
    () => access,
    (message) => refusals.push(message),
  );
  const server = createServer({ allowHalfOpen: true }, (connection) => gateway.accept(connection));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    egress.close();
  });
  const { port } = server.address() as AddressInfo;
  const files = await egress.files();
  const [support, home] = [tempFolder(files), tempFolder()];
  const secrets = secretVariables(granted);

  function run(command: string) {
    const variables = Object.entries(egress.variables(access)).map(([name, value]) => [
      name,
      value.replace("/opt/skillhost", support).replace("127.0.0.1:3128", `127.0.0.1:${port}`),
    ]);
    const own = { PATH: process.env.PATH, HOME: home, PIP_CONFIG_FILE: "/dev/null" };
    return runProgram("bash", ["--norc", "-c", command], {
      cwd: home,
      env: { ...own, ...Object.fromEntries(variables), ...secrets },
    });
  }

  /** Sends CONNECT, and gives the connection with the answer's first line. */
  async function tunnel(host: string) {
    const socket = connect(port, "127.0.0.1").on("error", () => {});
    onTestFinished(() => void socket.destroy());
    socket.write(`CONNECT ${host} HTTP/1.1\r\nHost: ${host}\r\n\r\n`);
    const [answer] = await once(socket, "data");
    return { socket, answer: String(answer).split("\r\n")[0] };
  }

  const fetch = (url: string, init?: RequestInit) => gateway.fetch(new Request(url, init));
  return { egress, gateway, access, refusals, port, files, support, home, secrets, run, tunnel, fetch };
}
