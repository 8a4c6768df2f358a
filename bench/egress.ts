// What the sandbox's proxy costs, beside a direct download from loopback over TLS. Run: npx tsx bench/egress.ts
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { pino } from "pino";
import { z } from "zod";
import { openDatabase } from "../src/db/open-database.ts";
import { type Access, createEgress } from "../src/sandbox/egress/egress.ts";
import { tenantGrants } from "../src/sandbox/egress/grants.ts";
import { egressSettings } from "../src/sandbox/egress/settings.ts";

const [FILES, FILE_MB, SMALL_REQUESTS] = [50, 10, 1000];
const HOST = `
const file = crypto.randomBytes(${FILE_MB} << 20);
const server = https.createServer(JSON.parse(process.argv[1]), ({ url }, response) => response.end(url.endsWith(".whl") ? file : "ok"));
server.listen(0, "127.0.0.1", () => console.log(server.address().port));`;

async function timed(name: string, work: () => Promise<unknown>): Promise<void> {
  const [start, cpu] = [performance.now(), process.cpuUsage()];
  await work();
  const { user, system } = process.cpuUsage(cpu);
  const [wall, used, memory] = [performance.now() - start, (user + system) / 1000, process.memoryUsage.rss() / 2 ** 20];
  console.log(
    `${name}: ${wall.toFixed(0)} ms, with ${used.toFixed(0)} ms of the server's CPU and ${memory.toFixed(0)} MB`,
  );
}

const dataDir = mkdtempSync(join(tmpdir(), "skillhost-bench-"));
const [db, log] = [await openDatabase({ dataDir, url: undefined }), pino({ level: "silent" })];
const parse = (settings: object): z.infer<z.ZodObject<typeof egressSettings>> =>
  z.object(egressSettings).parse(settings);
for (const name of ["files, with no authority yet", "files, with an authority"])
  await timed(name, () => createEgress({ db, config: parse({}), env: process.env, log }).files());

const { certify, createAuthority } = await import("../src/sandbox/egress/certificates.ts");
const authority = await createAuthority("CN=bench");
const site = spawn(process.execPath, ["-e", HOST, JSON.stringify(await certify("127.0.0.1", authority))]);
const host = `127.0.0.1:${Number(String(await once(site.stdout, "data")))}`;
const bundle = join(dataDir, "bundle.pem");
writeFileSync(bundle, authority.cert);
const grants = [
  { skill: "tunnel", source: "upload", hosts: [host] },
  { skill: "secret", source: "upload", hosts: [host], secrets: ["TOKEN"], allow: ["GET /**"] },
];
const indexes = { PIP_NO_INDEX: "1", npm_config_registry: `https://${host}` };
const options = { config: parse({ grants }), env: { ...indexes, SSL_CERT_FILE: bundle, TOKEN: "a1".repeat(20) }, log };
const egress = createEgress({ db, ...options });
writeFileSync(bundle, authority.cert + (await egress.files())["authority.pem"]);

for (const way of ["direct", "tunnel", "index", "secret"]) {
  const granted = tenantGrants("default", options).byName(way);
  const access: Access = { granted: [granted], withSecrets: true, indexes: way === "index" ? "thread" : "none" };
  const gateway = egress.gateway(() => access, console.error);
  const proxy = createServer({ allowHalfOpen: true, noDelay: true }, (connection) => gateway.accept(connection));
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const through = way === "direct" ? "" : `-x 127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const common = `-fsS --cacert ${bundle} -H 'X-Key: ${granted.secrets[0]?.placeholder}' ${through}`;
  const curl = (args: string): Promise<unknown> =>
    promisify(execFile)("sh", ["-c", `curl ${common} ${args} >/dev/null`], { env: { PATH: process.env.PATH } });
  await timed(`${way}, first request`, () => curl(`https://${host}`));
  await timed(`${way}, ${SMALL_REQUESTS} small requests`, () => curl(`'https://${host}/[1-${SMALL_REQUESTS}]'`));
  await timed(`${way}, ${FILES} files of ${FILE_MB} MB at once`, () =>
    curl(`-Z --parallel-immediate 'https://${host}/[1-${FILES}].whl'`),
  );
  proxy.close();
}
egress.close();
site.kill();
await db.destroy();
rmSync(dataDir, { recursive: true });
