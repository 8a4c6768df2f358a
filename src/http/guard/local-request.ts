import type { FastifyRequest } from "fastify";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import { isLoopback } from "../../network/addresses.ts";

const PROXY_HEADERS = ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];

/**
 * Why a request cannot be taken as the operator's own, if it cannot. Any web page can reach loopback: directly, which
 * shows in Origin, or under its own name by DNS rebinding, which shows in Host.
 */
export function foreignness(request: FastifyRequest, allowedOrigins: string[]): SkillhostError | undefined {
  const { host = "", origin } = request.headers;
  // A bare proxy_pass in nginx adds no header and rewrites Host, and shows only by its version of HTTP.
  const isProxied = PROXY_HEADERS.some((name) => name in request.headers) || request.raw.httpVersion === "1.0";
  if (!isLoopback(request.socket.remoteAddress ?? "") || isProxied) {
    return refusal("foreign_address", "a request from another machine or through a proxy");
  }
  if (!isLoopback(host.replace(/:\d+$/, ""))) return refusal("foreign_host", `the Host "${host}"`);
  if (origin !== undefined && origin !== `${request.protocol}://${host}` && !allowedOrigins.includes(origin)) {
    return refusal("foreign_origin", `the Origin "${origin}", which is not in http.allowed_origins`);
  }
  return undefined;
}

function refusal(code: string, what: string): SkillhostError {
  const message = `While no API key exists, the server refuses ${what}. Make one with "skillhost keys create".`;
  return new SkillhostError(403, code, message);
}
