import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { setImmediate } from "node:timers/promises";
import { createFleet, type Organization } from "./fleet.ts";
import { createSecrets } from "./secrets.ts";
import { createSnapshots } from "./snapshots.ts";
import { type Answer, answerToolbox, refusal } from "./toolbox.ts";

const API_KEY = "local-daytona-key";

interface Fault {
  /** Tested against `METHOD /path`. */
  route: RegExp;
  /** "drop" breaks the connection before the answer, and "cut" in the middle of it. */
  status: number | "drop" | "cut";
  times?: number;
  /** The request is carried out, and only its answer is lost. */
  afterWork?: boolean;
  retryAfter?: number;
}

async function cutShort(answer: Answer): Promise<Answer> {
  const whole = answer.body instanceof Readable ? await buffer(answer.body) : Buffer.from(JSON.stringify(answer.body));
  async function* half() {
    yield whole.subarray(0, whole.length / 2);
    await setImmediate();
    throw new Error("cut");
  }
  return { ...answer, body: Readable.from(half()) };
}

export type Account = Partial<Pick<Organization, "tier" | "diskMb">>;

/** Plays Daytona's main and toolbox APIs on loopback, and really runs the commands, each sandbox in bwrap. */
export async function startDaytonaServer(account: Account = {}) {
  const folder = mkdtempSync(join(tmpdir(), "daytona-"));
  const origin = () => `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { snapshots, builds, answer: answerSnapshots } = createSnapshots(folder, origin);
  const { secrets, answer: answerSecrets } = createSecrets();
  const organization: Organization = { tier: 3, internet: new Map(), snapshots, secrets, ...account };
  const fleet = createFleet(folder, organization, () => `${origin()}/toolbox`);
  const resources = { sandbox: fleet.answer, snapshots: answerSnapshots, secret: answerSecrets };
  const requests: string[] = [];
  const faults: Fault[] = [];

  async function work(request: IncomingMessage): Promise<Answer> {
    if (request.headers.authorization !== `Bearer ${API_KEY}`) return refusal(401, "Invalid credentials");
    const url = new URL(request.url!, origin());
    const [, service, id = "", ...rest] = url.pathname.split("/");
    if (service !== "toolbox") {
      const resource = resources[id as keyof typeof resources];
      if (!resource) return refusal(404, `The local server does not play ${url.pathname}.`);
      return resource(request.method!, url, JSON.parse((await text(request)) || "{}"));
    }
    const sandbox = fleet.find(id);
    if (!sandbox) return refusal(401, "unauthorized: authentication failed");
    if (sandbox.state !== "started") return refusal(400, "bad request: no IP address found. Is the Sandbox started?");
    fleet.touch(sandbox);
    return answerToolbox(sandbox.played.machine, `${request.method} /${rest.join("/")}`, request, fleet.envOf(sandbox));
  }

  async function answer(request: IncomingMessage): Promise<Answer | undefined> {
    const route = `${request.method} ${request.url!.split("?")[0]}`;
    requests.push(route);
    const fault = faults.find((each) => each.times !== 0 && each.route.test(route));
    if (!fault) return work(request);
    fault.times = (fault.times ?? 1) - 1;
    if (fault.status === "cut") return cutShort(await work(request));
    if (fault.afterWork) await work(request);
    if (fault.status === "drop") return undefined;
    const headers = fault.retryAfter ? { "Retry-After-authenticated": String(fault.retryAfter) } : undefined;
    return { ...refusal(fault.status, "A played fault"), headers };
  }

  const server = createServer((request, response) => {
    answer(request)
      .then(async (reply) => {
        if (!reply) return void response.destroy();
        if (!request.readableEnded) await text(request);
        response.writeHead(reply.status, { "content-type": "application/json", ...reply.headers });
        await pipeline(reply.body instanceof Readable ? reply.body : [JSON.stringify(reply.body)], response);
      })
      .catch(() => response.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    ...fleet,
    organization,
    internet: organization.internet,
    snapshots,
    builds,
    secrets,
    env: { DAYTONA_API_KEY: API_KEY, DAYTONA_API_URL: `${origin()}/api` },
    /** Every request so far, as `METHOD /path`. */
    requests,
    fail: (fault: Fault) => void faults.push(fault),
    async close() {
      server.close().closeAllConnections();
      await fleet.close();
      // Commands may leave folders that even their owner cannot enter.
      execFileSync("chmod", ["-R", "u+rwX", folder]);
      await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}

export type DaytonaServer = Awaited<ReturnType<typeof startDaytonaServer>>;
