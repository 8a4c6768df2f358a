import type { Database } from "../db/database.ts";
import { noRoom } from "../db/disk-space.ts";
import type { SkillRow, VersionRow } from "../db/tables/catalog.ts";
import { SkillhostError } from "../errors/skillhost-error.ts";
import { placeOf } from "../skills/diagnostics.ts";
import type { FileContent } from "../skills/read-files.ts";
import type { Skill } from "../skills/skill.ts";
import { newSkill } from "./change.ts";
import { contentId, createContentWriter } from "./content-writer.ts";
import { diagnose } from "./diagnose.ts";
import type { RegistryParts } from "./parts.ts";
import type { Scope } from "./scope.ts";

/** A skill that came as files rather than from a source: an upload, a draft or an inline skill. */
export interface Given {
  skill: Skill;
  version: Pick<VersionRow, "content" | "diagnostics">;
}

/** Throws, naming the cause, if the skill is refused. */
export async function readGiven({ config, diagnoseTools }: RegistryParts, files: FileContent[]): Promise<Given> {
  const [first] = files;
  const reading =
    first && files.length === 1 && !/(^|\/)skill\.md$/i.test(first.path)
      ? await (await import("../skills/read-archive.ts")).readSkillArchive(first.content, config.skills)
      : (await import("../skills/read-files.ts")).readSkillFiles(files, config.skills);
  const [skill, diagnostics] = [reading.skill, await diagnose(reading, diagnoseTools)];
  if (skill) return { skill, version: { content: contentId(skill), diagnostics: JSON.stringify(diagnostics) } };
  const errors = diagnostics.filter(({ level }) => level === "error");
  const message = errors.map((error) => `${placeOf(error)}: ${error.message}`).join(" ");
  const tooLarge = errors.some(({ code }) => code === "limit_exceeded");
  throw new SkillhostError(tooLarge ? 413 : 400, tooLarge ? "limit_exceeded" : "invalid_skill", message);
}

export async function storeGiven({ db, hasRoom }: RegistryParts, given: Given): Promise<Given> {
  const bytes = given.skill.files.reduce((sum, { size }) => sum + size, 0);
  if (hasRoom && !(await hasRoom(bytes))) throw noRoom();
  const writer = createContentWriter(db);
  await writer.add(given.skill);
  await writer.flush();
  return given;
}

/** The scope's skill of that name, or a new one. */
export async function skillFor(tx: Database, scope: Scope, { skill: { info } }: Given): Promise<SkillRow> {
  const skills = tx.selectFrom("skills").selectAll().where("scope", "=", scope);
  return (await skills.where("name", "=", info.name).executeTakeFirst()) ?? newSkill(scope, info.name);
}
