import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { tempFolder } from "../../support/folders.ts";
import { startPlainServer, startTlsServer } from "../../support/tls-server.ts";
import { needs, runProgram, startGateway, TOKEN } from "./harness.ts";

const OWN_NETWORK = ["--dev-bind", "/", "/", "--unshare-user", "--unshare-net", "--unshare-pid", "--die-with-parent"];

async function listenOnSocket(gateway: Awaited<ReturnType<typeof startGateway>>["gateway"]) {
  const path = join(tempFolder(), "proxy.sock");
  const server = createServer({ allowHalfOpen: true }, (connection) => gateway.accept(connection));
  await once(server.listen(path), "listening");
  onTestFinished(() => void server.close());
  return path;
}

test("a sandbox reaches its own dev server and the granted loopback ports of the server", async (context) => {
  needs(context, "curl", "python3");
  context.skip(spawnSync("bwrap", [...OWN_NETWORK, "true"]).status !== 0, "bubblewrap does not work here");
  const [plain, secure, closed] = [await startPlainServer(), await startTlsServer(), await startPlainServer()];
  const grants = [{ hosts: [plain.host] }, { secrets: ["TOKEN"], hosts: [secure.host], allow: "any" }];
  const { gateway, egress, access, support, secrets } = await startGateway({ grants });
  const variables = JSON.parse(JSON.stringify(egress.variables(access)).replaceAll("/opt/skillhost", support));
  const script = `
    read -r _ < <(node ${support}/proxy-bridge.mjs ${await listenOnSocket(gateway)} 3128)
    curl -s ${closed.url} || echo failed
    head -c 20000000 /dev/zero | curl -s --data-binary @- http://unlisted.test | grep -o "not an allowed host"
    node -e 'net.connect(${closed.port}, "127.0.0.1").on("error", (error) => console.log(error.code))'
    python3 -m http.server 8000 --bind 127.0.0.1 >/dev/null 2>&1 &
    until curl -s localhost:8000 >/dev/null; do sleep 0.1; done
    curl -sS -H "X-Key: $TOKEN" ${secure.url} >/dev/null
    urls="http://localhost:8000/page http://127.0.0.1:8000/page ${plain.url} ${secure.url}"
    curl -sS $urls; echo
    python3 -c 'import sys, urllib.request as web; print("".join(web.urlopen(url).read().decode() for url in sys.argv[1:]))' $urls
    node -e 'Promise.all(process.argv.slice(1).map((url) => fetch(url).then((r) => r.text()))).then((all) => console.log(all.join("")))' $urls`;
  const env = { PATH: process.env.PATH, ...variables, ...secrets };
  const { stdout, stderr } = await runProgram("bwrap", [...OWN_NETWORK, "bash", "--norc", "-c", script], {
    env,
    cwd: tempFolder({ page: "own " }),
  });
  expect(stdout + stderr).toBe(`failed\nnot an allowed host\nECONNREFUSED\n${"own own reachedreached\n".repeat(3)}`);
  expect([secure.requests[0]!.headers["x-key"], closed.sockets]).toEqual([TOKEN, []]);
});

test("a bridge that inherits its socket serves what was waiting, and exits when it is idle", async (context) => {
  needs(context, "python3");
  const { gateway, support } = await startGateway({});
  const script = `
import socket, subprocess, sys
listener = socket.create_server(("127.0.0.1", 0))
for _ in range(2):
    with socket.create_connection(listener.getsockname()) as client:
        client.sendall(b"CONNECT unlisted.test:443 HTTP/1.1\\r\\n\\r\\n")
        bridge = subprocess.Popen(sys.argv[1:], stdin=listener)
        print(client.recv(12).decode())
    print(bridge.wait())`;
  const args = ["-c", script, process.execPath, `${support}/proxy-bridge.mjs`, await listenOnSocket(gateway)];
  const { stdout } = await runProgram("python3", args, { env: { PATH: process.env.PATH } });
  expect(stdout).toBe("HTTP/1.1 403\n0\n".repeat(2));
});
