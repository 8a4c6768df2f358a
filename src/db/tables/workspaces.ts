/** The `until` of an entry that nothing has replaced. */
export const CURRENT = 2 ** 31 - 1;

export interface WorkspaceTables {
  /** One row for each thread that has had a file or a sandbox. */
  workspaces: {
    thread_id: string;
    /** The thread that this one is a branch of, through any number of steps, or else itself. A family shares blobs. */
    family: string;
    /** Counts the writes to its entries. */
    revision: number;
    /** The size of its present files. */
    bytes: number;
    /** The first position whose manifest is still whole. */
    history_from: number;
    /** The server that has the lease on its sandbox, and so may save from it. */
    holder: string | null;
    held_until: number;
    /** 1 while another server waits for the lease. */
    wanted: number;
    /** How often other servers have asked the holder to sync its working copy, since it last did. */
    syncs_asked: number;
    /** JSON: what the last holder left for the next. */
    state: string;
  };
  /** The manifest of the run at position p is the entries with since <= p < until. */
  workspace_entries: {
    thread_id: string;
    /** Absolute, as a command sees it. */
    path: string;
    since: number;
    until: number;
    revision: number;
    /** "removed" tells working copies of a deletion. */
    kind: "file" | "directory" | "symlink" | "removed";
    mode: number;
    size: number;
    modified_ms: number;
    /** Null for all but a file that is not empty. */
    blob_id: string | null;
    /** Where a link leads. */
    target: string | null;
  };
  /** `digest` is the family and the content's SHA-256. It is null while the blob is being written or dropped. */
  workspace_blobs: { id: string; digest: string | null; created_at: number };
  workspace_blob_chunks: { blob_id: string; seq: number; bytes: Buffer };
}

export function newWorkspace(thread_id: string): WorkspaceTables["workspaces"] {
  const lease = { holder: null, held_until: Date.now(), wanted: 0, syncs_asked: 0, state: "{}" };
  return { thread_id, family: thread_id, revision: 0, bytes: 0, history_from: 0, ...lease };
}

/** Format 1 kept the workspaces of threads on Daytona in tables of their own, which these take the place of. */
export function workspaceTables(dialect: "sqlite" | "postgres"): string[] {
  // A folder's content is found as a range of paths, which needs the order of their bytes.
  const byBytes = dialect === "postgres" ? `collate "C"` : "";
  const old = `workspace_files where kind <> 'removed' and substr(path, 1, 11) = '/workspace/'`;
  const blobId = `thread_id || ':' || version`;
  return [
    `create table workspaces (
      thread_id text primary key, family text not null, revision integer not null, bytes bigint not null,
      holder text, held_until bigint not null, wanted integer not null, state text not null,
      syncs_asked integer not null, history_from integer not null)`,
    `create index workspaces_by_holder on workspaces (holder) where holder is not null`,
    `create table workspace_entries (
      thread_id text not null, path text ${byBytes} not null, since integer not null, until integer not null,
      revision integer not null, kind text not null, mode integer not null, size bigint not null,
      modified_ms bigint not null, blob_id text, target text, primary key (thread_id, path, until))`,
    `create index workspace_entries_by_revision on workspace_entries (thread_id, revision)`,
    `create index workspace_history on workspace_entries (thread_id, until) where until < ${CURRENT}`,
    `create index workspace_entries_by_blob on workspace_entries (blob_id) where blob_id is not null`,
    `create table workspace_blobs (id text primary key, digest text unique, created_at bigint not null)`,
    `create table workspace_blob_chunks (
      blob_id text not null, seq integer not null, bytes bytea not null, primary key (blob_id, seq))`,

    `insert into workspaces select thread_id, thread_id, 1, sum(size), null, 0, 0, '{}', 0, 0 from ${old} group by thread_id`,
    `insert into workspace_entries
      select thread_id, path, 0, ${CURRENT}, 1, kind, mode, size, modified_ms,
        case when kind = 'file' and size > 0 then ${blobId} end, case when kind = 'symlink' then target end
      from ${old}`,
    `insert into workspace_blobs select blob_id, blob_id, 0 from workspace_entries where blob_id is not null`,
    `insert into workspace_blob_chunks select ${blobId}, seq, bytes from workspace_chunks
      where ${blobId} in (select id from workspace_blobs)`,
    `drop table workspace_chunks`,
    `drop table workspace_files`,
    `drop table remote_sandboxes`,
  ];
}
