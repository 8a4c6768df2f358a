import type { Generated } from "kysely";

export interface AccessTables {
  /** A row is never deleted: that one exists is what keeps the server closed. */
  api_keys: {
    id: string;
    /** SHA-256 of the key, in hex. */
    hash: string;
    name: string;
    tenant: string;
    role: "chat" | "admin" | "metrics";
    /** "" when the key is bound to no user. */
    user_id: string;
    /** JSON: the limits in which this key differs from the configuration. */
    limits: string;
    /** The minute, counted from 1970, whose requests `requests` counts. */
    minute: Generated<number>;
    requests: Generated<number>;
    created_at: number;
    revoked_at: number | null;
  };
  audit_log: {
    /** Sorts by time. */
    id: string;
    at: number;
    /** "" for a change to the shared skills. */
    tenant: string;
    key_id: string;
    user_id: string;
    action: string;
    target: string;
    /** JSON. */
    detail: string;
  };
  /** Kept apart from `runs`, so that deleting a thread neither erases its usage nor resets a limit. */
  daily_usage: {
    tenant: string;
    /** In UTC, as 2030-01-31. */
    day: string;
    key_id: string;
    user_id: string;
    runs: number;
    input_tokens: number;
    output_tokens: number;
    cached_tokens: number;
  };
  deployment_secrets: { name: string; value: string };
}

export const accessTables = [
  `create table api_keys (
    id text primary key, hash text not null unique, name text not null, tenant text not null, role text not null,
    user_id text not null, limits text not null, minute bigint not null default 0,
    requests integer not null default 0, created_at bigint not null, revoked_at bigint)`,
  `create table audit_log (
    id text primary key, at bigint not null, tenant text not null, key_id text not null, user_id text not null,
    action text not null, target text not null, detail text not null)`,
  `create index audit_log_by_tenant on audit_log (tenant, id)`,
  `create table daily_usage (
    tenant text not null, day text not null, key_id text not null, user_id text not null, runs bigint not null,
    input_tokens bigint not null, output_tokens bigint not null, cached_tokens bigint not null,
    primary key (tenant, day, key_id, user_id))`,
  `create table deployment_secrets (name text primary key, value text not null)`,
];
