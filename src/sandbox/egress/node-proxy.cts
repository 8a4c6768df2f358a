// Preloaded into Node inside a sandbox. Node's fetch and http ignore the proxy variables, so each connection is sent
// to a listener in the same process that tunnels it through the proxy.
const net: typeof import("node:net") = require("node:net");

const proxy = new URL(process.env.http_proxy || "http://127.0.0.1:3128");
/** The loopback ports that lead to the server. All others are the sandbox's own. */
const serverPorts = process.env.SKILLHOST_SERVER_PORTS?.split(",") ?? [];
/** The bridge is the way to the proxy, so its own connections must not lead back to it. */
const isBridge = process.argv[1]?.endsWith("/proxy-bridge.mjs");
const listeners = new Map<string, number>();

function isDirect(host: string, port: string): boolean {
  if (!/^((.+\.)?localhost|127\.[\d.]+|::1?|0\.0\.0\.0|sandbox)$/i.test(host)) return false;
  return port === proxy.port || !(serverPorts.includes(port) || serverPorts.includes("*"));
}

function tunnelTo(target: string): number {
  // Most programs never connect, and should not pay for loading these.
  const http: typeof import("node:http") = require("node:http");
  const { pipeline }: typeof import("node:stream") = require("node:stream");
  const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    client.unref().on("error", () => client.destroy());
    http
      .request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path: target, agent: false })
      .on("connect", (response, socket, head) => {
        if (response.statusCode !== 200) {
          socket.destroy();
          client.resetAndDestroy();
          return;
        }
        client.write(head);
        pipeline(client, socket.setNoDelay().unref(), client, (error) => error && client.destroy());
      })
      .on("error", () => client.destroy())
      .end();
  });
  // With no host to resolve, the port is known at once.
  const { port } = server.listen({ port: 0, exclusive: true }).unref().address() as import("node:net").AddressInfo;
  listeners.set(target, port);
  return port;
}

// oxlint-disable-next-line typescript/unbound-method -- the proxy passes `this` on
net.Socket.prototype.connect = new Proxy(net.Socket.prototype.connect, {
  apply(connect, socket, args) {
    // net.connect hands over its arguments as one array.
    const given = Array.isArray(args[0]) ? args[0] : args;
    const { host, port, path } = given[0] ?? {};
    if (host && port && !path && !isBridge && !isDirect(host, String(port))) {
      const target = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
      given[0] = { ...given[0], host: "127.0.0.1", port: listeners.get(target) ?? tunnelTo(target) };
    }
    return Reflect.apply(connect, socket, args);
  },
});
