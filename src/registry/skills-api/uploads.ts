import type { Caller } from "../../access/caller.ts";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import type { FileContent } from "../../skills/read-files.ts";
import { changeCatalog, nextVersion, withDefault } from "../change.ts";
import { type Given, readGiven, skillFor, storeGiven } from "../given-skill.ts";
import type { RegistryParts } from "../parts.ts";
import { viewSkills } from "./list-skills.ts";
import { findSkills, findWritable, requireWriter, scopeNamed } from "./permissions.ts";
import { findVersion, viewVersion } from "./versions.ts";
import type { ScopeName, SkillView, VersionView } from "./views.ts";

/** The ways in for a skill that has no source. `files` are one skill's, or one archive of it. */
export interface Uploads {
  /** By default in the caller's narrowest scope. A name that is taken gets a new default version. */
  create(caller: Caller, files: FileContent[], scope?: ScopeName): Promise<SkillView>;
  addVersion(caller: Caller, ref: string, files: FileContent[], asDefault: boolean): Promise<VersionView>;
}

export function createUploads(parts: RegistryParts): Uploads {
  const { db } = parts;
  const uploaded = (caller: Caller, { version }: Given): Parameters<typeof nextVersion>[1] => ({
    ...version,
    status: "published",
    source: "upload",
    origin: JSON.stringify(caller.keyId ? { key_id: caller.keyId } : {}),
  });

  return {
    async create(caller, files, name = narrowestOf(caller)) {
      const scope = scopeNamed(caller, name);
      requireWriter(caller, scope);
      const given = await storeGiven(parts, await readGiven(parts, files));
      return changeCatalog(db, caller, async ({ tx, save }) => {
        const { skill, version } = nextVersion(await skillFor(tx, scope, given), uploaded(caller, given));
        const detail = { version: String(version.version), default: true };
        await save(scope, [{ skill: withDefault(skill, version.version), version, action: "uploaded", detail }]);
        return (await viewSkills(tx, caller, [skill.id]))[0]!;
      });
    },

    async addVersion(caller, ref, files, asDefault) {
      const { id, scope, name } = await findWritable(db, caller, ref);
      const given = await readGiven(parts, files);
      if (given.skill.info.name !== name) {
        const message = `These files are the skill "${given.skill.info.name}", not "${name}". Change the name in SKILL.md, or upload them as a new skill.`;
        throw new SkillhostError(400, "name_mismatch", message);
      }
      await storeGiven(parts, given);
      return changeCatalog(db, caller, async ({ tx, save }) => {
        const { skill, version } = nextVersion((await findSkills(tx, caller, id))[0], uploaded(caller, given));
        const next = asDefault || skill.status === "pending" ? withDefault(skill, version.version) : skill;
        const detail = { version: String(version.version), default: next !== skill };
        await save(scope, [{ skill: next, version, action: "uploaded", detail }]);
        return viewVersion(caller, await findVersion(tx, caller, next, detail.version));
      });
    },
  };
}

/** What is uploaded for one user must not reach the others unasked. */
function narrowestOf({ user, role }: Caller): ScopeName {
  return user ? "user" : role === "operator" ? "shared" : "tenant";
}
