import { spawn } from "node:child_process";
import pg from "pg";
import { anyReplica } from "./client.ts";
import type { Deployment } from "./deployment.ts";
import type { Ledger } from "./ledger.ts";

/** Does to the deployment what a faulty server might have done. The leak of memory is planted at the start. */
export async function plantFaults(site: Deployment, ledger: Ledger): Promise<void> {
  const completed = [...ledger.threads.values()].flat().filter(({ result }) => result.status === "completed");
  const [lost, mixed, repeated] = completed;
  const db = new pg.Client(site.cluster.url);
  await db.connect();
  await db.query("delete from run_log where run_id = $1 and seq = 1", [lost!.result.run_id]);
  await db.query(
    "update run_log set entries = regexp_replace(entries, '(ran \\w+-release-)', '\\19') where run_id = $1",
    [mixed!.result.run_id],
  );
  await db.end();
  const command = `echo ${repeated!.ticket} >> tickets.txt`;
  await anyReplica(site).post("/v1/exec", { command, thread_id: repeated!.result.thread_id });
  // It ends when this process does, and its input closes.
  spawn("cat", { cwd: site.dataDirs[0] });
}
