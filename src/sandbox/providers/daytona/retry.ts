import { setTimeout as sleep } from "node:timers/promises";
import { DaytonaConnectionError, DaytonaError } from "@daytona/sdk";
import pRetry from "p-retry";
import { SkillhostError } from "../../../errors/skillhost-error.ts";

const LONGEST_WAIT_SECONDS = 60;

export function statusOf(error: unknown): number | undefined {
  return error instanceof DaytonaError ? error.statusCode : undefined;
}

/** A failure that says nothing against the request. Daytona may or may not have carried it out. */
export function isPassing(error: unknown): boolean {
  const status = statusOf(error) ?? 0;
  // A failure with 200 is an answer that broke off.
  return error instanceof DaytonaConnectionError || status === 200 || status === 429 || status >= 500;
}

/** The header's name ends with that of the throttle, as in Retry-After-sandbox-create. */
function retryAfterSeconds(error: unknown): number {
  const headers = Object.entries((error instanceof DaytonaError && error.headers) || {});
  return Math.max(0, ...headers.map(([name, value]) => (/^retry-after/i.test(name) && Number(value)) || 0));
}

/** Tries again after 429, 5xx and a broken connection, for 15 to 30 seconds. `request` must be safe to repeat. */
export function withRetries<T>(request: () => Promise<T>): Promise<T> {
  return pRetry(request, {
    retries: 7,
    minTimeout: 125,
    randomize: true,
    async shouldRetry({ error }) {
      const wait = retryAfterSeconds(error);
      if (wait > LONGEST_WAIT_SECONDS || !isPassing(error)) return false;
      await sleep(wait * 1000);
      return true;
    },
  });
}

/** For `catch`: it gives undefined for an answer with this status. */
export function unless(status: number): (error: unknown) => undefined {
  return (error) => {
    if (statusOf(error) !== status) throw error;
    return undefined;
  };
}

/** For `catch`: it throws the SDK's errors as a user should meet them, and any other as it is. */
export function explain(error: unknown): never {
  if (!(error instanceof DaytonaError)) throw error;
  const advice =
    error.statusCode === 401 || error.statusCode === 403 ? " Check DAYTONA_API_KEY and its permissions." : "";
  const what = error.statusCode ? `Daytona answered ${error.statusCode}` : "Daytona failed";
  const message = `${what}: ${error.message.replace(/\.$/, "")}.${advice}`;
  const wait = retryAfterSeconds(error);
  throw new SkillhostError(503, "sandbox_unavailable", message, wait ? { retryAfterSeconds: wait } : {});
}
