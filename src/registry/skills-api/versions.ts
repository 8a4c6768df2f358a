import { sql } from "kysely";
import { type Caller, requireAdmin } from "../../access/caller.ts";
import type { Database } from "../../db/database.ts";
import type { SkillRow, VersionRow } from "../../db/tables/catalog.ts";
import { notFound } from "../../errors/skillhost-error.ts";
import { everyone, scopeOf, scopesSeenBy } from "../scope.ts";
import { findSkills, maintains } from "./permissions.ts";
import { selectVersions, type StoredEntry, versionNumber } from "../stored-entries.ts";
import { type Page, type PageQuery, toPage, type VersionView } from "./views.ts";

export type FoundVersion = StoredEntry & Pick<VersionRow, "origin" | "created_at">;

/** Only admins see what is not published, and only the operator sees it of a shared skill. */
function versionsSeenBy(db: Database, caller: Caller) {
  const versions = selectVersions(db).select(["v.origin", "v.created_at"]);
  if (caller.role === "operator") return versions;
  if (caller.role === "chat") return versions.where("v.status", "=", "published");
  return versions.where((eb) => eb("v.status", "=", "published").or("s.scope", "<>", scopeOf(everyone)));
}

/** `version` is a number, a version's id, "latest" or "default". */
export async function findVersion(
  db: Database,
  caller: Caller,
  skill: SkillRow,
  version: string,
): Promise<FoundVersion> {
  const versions = versionsSeenBy(db, caller).where("s.id", "=", skill.id);
  const query =
    version === "latest"
      ? versions.where("v.status", "=", "published").orderBy("v.version", "desc").limit(1)
      : versions.where("v.version", "=", version === "default" ? skill.default_version : numberOf(skill, version));
  const row = await query.executeTakeFirst();
  if (!row) throw notFound(`Version ${version} of ${skill.name}`);
  return row;
}

export async function listVersions(
  db: Database,
  caller: Caller,
  ref: string,
  { after, limit, order = "desc" }: PageQuery,
): Promise<Page<VersionView>> {
  const [skill] = await findSkills(db, caller, ref);
  let query = versionsSeenBy(db, caller).where("s.id", "=", skill.id).orderBy("v.version", order);
  if (after) query = query.where("v.version", order === "asc" ? ">" : "<", numberOf(skill, after));
  return pageOf(caller, await query.limit(limit + 1).execute(), limit);
}

/** The drafts and held-back versions that the caller could publish. */
export async function listDrafts(
  db: Database,
  caller: Caller,
  { after, limit, order = "desc" }: PageQuery,
): Promise<Page<VersionView>> {
  requireAdmin(caller);
  let query = versionsSeenBy(db, caller)
    .where("v.status", "<>", sql.lit("published" as const))
    .where("s.scope", "in", scopesSeenBy(caller))
    .orderBy("s.id", order)
    .orderBy("v.version", order);
  if (after) {
    const [id = "", version = ""] = after.split(".v");
    const past = order === "asc" ? ">" : "<";
    query = query.where((eb) => eb(eb.refTuple("s.id", "v.version"), past, eb.tuple(id, versionNumber(version))));
  }
  return pageOf(caller, await query.limit(limit + 1).execute(), limit);
}

export function viewVersion(caller: Caller, row: FoundVersion): VersionView {
  const trusted = maintains(caller, row.scope);
  return {
    id: `${row.id}.v${row.version}`,
    object: "skill.version",
    skill_id: row.id,
    name: row.name,
    description: row.description,
    version: String(row.version),
    created_at: Math.floor(row.created_at / 1000),
    status: row.status,
    digest: row.digest,
    source: trusted ? row.source : null,
    origin: trusted ? JSON.parse(row.origin) : null,
  };
}

function pageOf(caller: Caller, rows: FoundVersion[], limit: number): Page<VersionView> {
  const views = rows.map((row) => viewVersion(caller, row));
  return toPage(views, limit);
}

function numberOf(skill: SkillRow, numberOrId: string): number {
  return versionNumber(numberOrId.replace(`${skill.id}.v`, ""));
}
