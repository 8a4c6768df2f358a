import { onTestFinished } from "vitest";
import { type Account, startDaytonaServer } from "./server.ts";

/** A local Daytona that lasts until the test ends. */
export async function startDaytona(account?: Account) {
  const server = await startDaytonaServer(account);
  onTestFinished(() => server.close());
  return server;
}
