import type { Generated } from "kysely";
import type { RunStatus } from "../../events/run-result.ts";

export interface RunTables {
  threads: {
    id: string;
    tenant: string;
    user_id: string;
    /** The id that clients know it by, unique only for its owner. */
    name: string;
    title: string;
    /** The position of the run that holds the latest compaction: the model's history starts there. */
    history_from: Generated<number>;
    created_at: number;
    updated_at: number;
  };
  runs: {
    id: string;
    thread_id: string;
    position: number;
    tenant: string;
    user_id: string;
    key_id: string;
    agent: string;
    status: RunStatus;
    /** JSON: what the run needs to go on after an approval. */
    options: string;
    /** The row of its log that holds its result, once it has stopped. */
    result_seq: number | null;
    idempotency_key: string | null;
    request_digest: string | null;
    worker_id: string;
    cancel_requested: Generated<number>;
    /** A person has looked at it, so it is no longer listed as needing review. */
    reviewed: Generated<number>;
    input_tokens: Generated<number>;
    output_tokens: Generated<number>;
    cached_tokens: Generated<number>;
    created_at: number;
    finished_at: number | null;
  };
  /** One row for each write. The primary key is the fence: whoever else takes the next `seq` ends the writer. */
  run_log: {
    run_id: string;
    seq: number;
    /** The id of the last event up to and including this row. */
    last_id: number;
    /** JSON: streamed text. It comes before `entries`, and rebuilding a thread never reads it. */
    deltas: string | null;
    /** JSON: Entry[]. */
    entries: string | null;
  };
  /** Kept for a while, so that their files are removed even if a server dies or stalls over it. */
  deleted_threads: { id: string; tenant: string; user_id: string; deleted_at: number };
  /** The processes that run runs, and when each was last alive. */
  workers: { id: string; seen_at: number };
  /** Memories, and what was moved out of a thread's context. `thread_id` is "" for a user's memories. */
  agent_files: {
    tenant: string;
    user_id: string;
    thread_id: string;
    path: string;
    content: Buffer;
    updated_at: number;
  };
}

export const runTables = [
  `create table threads (
    id text primary key, tenant text not null, user_id text not null, name text not null, title text not null,
    history_from integer not null default 0, created_at bigint not null, updated_at bigint not null,
    unique (tenant, user_id, name))`,
  `create index threads_by_use on threads (tenant, user_id, updated_at, name)`,
  `create index threads_by_age on threads (updated_at)`,
  `create table runs (
    id text primary key, thread_id text not null references threads (id) on delete cascade, position integer not null,
    tenant text not null, user_id text not null, key_id text not null, agent text not null, status text not null,
    options text not null, result_seq integer, idempotency_key text, request_digest text,
    worker_id text not null, cancel_requested integer not null default 0, reviewed integer not null default 0,
    input_tokens integer not null default 0, output_tokens integer not null default 0,
    cached_tokens integer not null default 0, created_at bigint not null, finished_at bigint,
    unique (thread_id, position))`,
  `create unique index runs_one_at_a_time on runs (thread_id) where status in ('running', 'waiting')`,
  `create unique index runs_idempotent on runs (tenant, user_id, idempotency_key) where idempotency_key is not null`,
  `create index runs_by_status on runs (status, tenant, created_at)`,
  `create table run_log (
    run_id text not null references runs (id) on delete cascade, seq integer not null, last_id integer not null,
    deltas text, entries text, primary key (run_id, seq))`,
  `create table deleted_threads (
    id text primary key, tenant text not null, user_id text not null, deleted_at bigint not null)`,
  `create table workers (id text primary key, seen_at bigint not null)`,
  `create table agent_files (
    tenant text not null, user_id text not null, thread_id text not null, path text not null,
    content bytea not null, updated_at bigint not null, primary key (tenant, user_id, thread_id, path))`,
];
