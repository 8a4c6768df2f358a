import { writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, request as send, type ServerResponse } from "node:http";
import { BlockList, isIPv4 } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { TLSSocket } from "node:tls";
import { certify, createAuthority } from "../../../src/sandbox/egress/certificates.ts";
import type { PlayedSecret } from "./secrets.ts";

export interface Network {
  networkBlockAll?: boolean;
  networkAllowList?: string;
  domainAllowList?: string;
}

/** All that a played sandbox could reach: the test's own plain listeners, by the name or address that each plays. */
export type Internet = Map<string, { port: number; isEssential?: boolean }>;

const PROXY = "http://127.0.0.1:18080";
const CA_FILE = "/run/played/ca.crt";
const authority = createAuthority("CN=played Daytona");

/** Daytona redirects a sandbox's connections by itself. Here programs have to follow these. */
export const PROXY_VARIABLES = {
  ...Object.fromEntries(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"].map((name) => [name, PROXY])),
  no_proxy: "localhost,127.0.0.1,::1",
  SSL_CERT_FILE: CA_FILE,
  CURL_CA_BUNDLE: CA_FILE,
  NODE_EXTRA_CA_CERTS: CA_FILE,
};

export const entriesOf = (list = "") => list.split(",").filter(Boolean);
const matches = (host: string) => (entry: string) =>
  entry.startsWith("*.") ? host.endsWith(entry.slice(1)) : entry === host;

function mayReach(host: string, { networkBlockAll, networkAllowList, domainAllowList }: Network) {
  if (networkBlockAll) return false;
  if (domainAllowList) return entriesOf(domainAllowList).some(matches(host));
  const ranges = new BlockList();
  for (const [address, bits] of entriesOf(networkAllowList).map((range) => range.split("/")))
    ranges.addSubnet(address!, Number(bits));
  return !networkAllowList || (isIPv4(host) && ranges.check(host));
}

/** A sandbox's only way out. Secrets go into the headers of HTTPS requests to their hosts, and are taken out of replies. */
export async function startFirewall(
  folder: string,
  internet: Internet,
  now: () => { network: Network; isRestricted: boolean; secrets: PlayedSecret[] },
) {
  writeFileSync(join(folder, "ca.crt"), (await authority).cert);

  async function forward(request: IncomingMessage, response: ServerResponse) {
    const isSecure = request.socket instanceof TLSSocket;
    const { hostname, pathname, search } = new URL(request.url!, `https://${request.headers.host}`);
    const { network, isRestricted, secrets } = now();
    const target = internet.get(hostname);
    if (!target || !mayReach(hostname, network) || (isRestricted && !target.isEssential))
      return void response.writeHead(403).end("blocked");
    const usable = secrets.filter(({ hosts }) => isSecure && (hosts.length === 0 || hosts.some(matches(hostname))));
    const fill = (text: string) => usable.reduce((all, one) => all.replaceAll(one.placeholder, one.value), text);
    const scrub = (text: string) => usable.reduce((all, one) => all.replaceAll(one.value, one.placeholder), text);
    const headers = Object.fromEntries(
      Object.entries(request.headers).map(([name, value]) => [name, fill(String(value))]),
    );
    const options = {
      host: "127.0.0.1",
      port: target.port,
      method: request.method,
      path: pathname + search,
      headers,
      agent: false,
    };
    const reply = await new Promise<IncomingMessage>((resolve, reject) =>
      request.pipe(send(options, resolve).on("error", reject)),
    );
    response.writeHead(reply.statusCode!, { "content-type": reply.headers["content-type"] ?? "text/plain" });
    response.end(Buffer.from(scrub((await buffer(reply)).toString("latin1")), "latin1"));
  }

  const server = createServer((request, response) => void forward(request, response).catch(() => response.destroy()));
  server.on("connect", (request, socket) => {
    socket.on("error", () => {});
    const [host = "", port] = request.url!.split(":");
    void authority
      .then((issuer) => certify(host, issuer))
      .then((identity) => {
        socket.write("HTTP/1.1 200 OK\r\n\r\n");
        server.emit("connection", port === "80" ? socket : new TLSSocket(socket, { isServer: true, ...identity }));
      });
  });
  server.listen(join(folder, "proxy"));
  return () => server.close().closeAllConnections();
}
