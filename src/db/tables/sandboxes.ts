export interface SandboxTables {
  /** One row. Its id labels this deployment's sandboxes, among others' in the same Daytona organization. */
  deployment: { id: string };
}

/** Format 2 replaces all but the first: see workspaces.ts. */
export const sandboxTables = [
  `create table deployment (id text primary key)`,
  `create table remote_sandboxes (
    thread_id text primary key, sandbox_id text, holder text not null, mounts text not null, rebuilt integer not null)`,
  `create table workspace_files (
    thread_id text not null, path text not null, kind text not null, version text not null, stamp text,
    size bigint not null, mode integer not null, modified_ms bigint not null, stored_ms bigint not null,
    target text not null, primary key (thread_id, path))`,
  `create table workspace_chunks (
    thread_id text not null, version text not null, seq integer not null, bytes bytea not null,
    primary key (thread_id, version, seq))`,
];
