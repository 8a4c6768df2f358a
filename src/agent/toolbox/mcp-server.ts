import type { Logger } from "pino";
import { messageOf, SkillhostError } from "../../errors/skillhost-error.ts";
import { within } from "../../waiting/within.ts";
import type { Connection } from "./mcp-connection.ts";
import type { McpServerSettings } from "./settings.ts";
import type { Tool } from "./tool.ts";

const FIRST_WAIT_MS = 5000;
const RETRY_WAIT_MS = 1000;
const LONGEST_PAUSE_MS = 30_000;
/** Model providers refuse a whole request for one longer name. */
const LONGEST_NAME = 64;

interface McpServer {
  name: string;
  /** As last listed; undefined if it has never answered. Waits only briefly for a connection, and never rejects. */
  tools(): Promise<Tool[] | undefined>;
  close(): Promise<void>;
}

interface Options {
  name: string;
  settings: McpServerSettings;
  env: NodeJS.ProcessEnv;
  log: Logger;
}

/** Connects in the background, and again whenever it is needed and the connection is gone. */
export function openMcpServer({ name: server, settings, env, log }: Options): McpServer {
  const closing = new AbortController();
  let connection: Connection | undefined;
  let attempt: Promise<Connection> | undefined;
  let patience: Promise<unknown>;
  let failures = 0;
  let retryAt = 0;

  async function reconnect(): Promise<Connection> {
    try {
      const { connect } = await import("./mcp-connection.ts");
      closing.signal.throwIfAborted();
      connection = await connect(settings, env, closing.signal);
      failures = 0;
      for (const { name } of connection.tools.filter((tool) => !fits(tool.name))) {
        log.warn(
          `The MCP tool ${nameOf(name)} is left out: its name is over ${LONGEST_NAME} characters. Shorten the server's.`,
        );
      }
      return connection;
    } catch (error) {
      if (failures === 0 && !closing.signal.aborted)
        log.warn(`The MCP server "${server}" is unavailable: ${messageOf(error)}`);
      retryAt = Date.now() + Math.min(250 * 2 ** failures++, LONGEST_PAUSE_MS);
      throw new Error("the server is unavailable; the operator's log says why", { cause: error });
    } finally {
      attempt = undefined;
    }
  }

  function connected(): Promise<Connection> {
    if (connection?.open) return Promise.resolve(connection);
    if (!attempt) {
      attempt = reconnect();
      const waitMs = failures === 0 ? FIRST_WAIT_MS : RETRY_WAIT_MS;
      patience = within(
        waitMs,
        attempt.catch(() => {}),
      );
    }
    return attempt;
  }

  async function call(name: string, args: Record<string, unknown>, signal?: AbortSignal): Promise<string> {
    const once = async (): Promise<string> => (await connected()).call(name, args, signal);
    const { SessionLostError } = await import("./mcp-connection.ts");
    return once().catch((error: unknown) => (error instanceof SessionLostError ? once() : Promise.reject(error)));
  }

  const nameOf = (tool: string): string => `mcp__${server}__${tool.replace(/[^\w-]/g, "_")}`;
  const fits = (tool: string): boolean => nameOf(tool).length <= LONGEST_NAME;

  function toTool({ name, description, inputSchema }: Connection["tools"][number]): Tool {
    return {
      name: nameOf(name),
      description: description ?? name,
      input: inputSchema,
      async call(args, { signal }) {
        return call(name, args, signal).catch((error: unknown) => {
          signal?.throwIfAborted();
          throw new SkillhostError(502, "tool_failed", `${nameOf(name)} failed: ${messageOf(error)}`);
        });
      },
    };
  }

  void connected();
  return {
    name: server,
    async tools() {
      if (!connection) {
        if (Date.now() >= retryAt) void connected();
        await patience;
      }
      return connection?.tools.filter((tool) => fits(tool.name)).map(toTool);
    },
    async close() {
      closing.abort();
      await attempt?.catch(() => {});
      await connection?.close();
    },
  };
}
