import { Ajv, type ErrorObject, type ValidateFunction } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import { messageOf, SkillhostError } from "../errors/skillhost-error.ts";
import { toRegExp } from "./pattern.ts";
import { withinTime } from "./time-limit.ts";

const MAX_FAULTS = 10;

const regExp = Object.assign((source: string) => toRegExp(source), { code: "toRegExp" });

/** Unknown keywords and formats are annotations, as the specification has it. */
const OPTIONS = {
  strict: false,
  allErrors: true,
  validateFormats: false,
  ownProperties: true,
  logger: false,
  // Copying a definition to each place that refers to it would make a short schema slow to compile.
  inlineRefs: false,
  code: { regExp },
} as const;

const dialects = {
  draft7: { Compiler: Ajv, checker: new Ajv(OPTIONS) },
  draft2020: { Compiler: Ajv2020, checker: new Ajv2020(OPTIONS) },
};

/** Undefined if it takes longer than `ms`. Throws `invalid_schema` when the schema itself is wrong. */
export function compileWithin(
  ms: number,
  { $schema, $async: _async, ...schema }: Record<string, unknown>,
): ValidateFunction | undefined {
  const { Compiler, checker } = /draft-0|2019/.test(String($schema)) ? dialects.draft7 : dialects.draft2020;
  try {
    // The checker compiles its own schema on first use, and would be left broken if that were interrupted.
    void checker.validateSchema({});
    // A compiler remembers each $id that it sees, so schemas do not share one.
    const compiler = new Compiler({ ...OPTIONS, meta: false, validateSchema: false });
    return withinTime(ms, () => {
      if (!checker.validateSchema(schema)) throw new Error(describe(checker.errors?.slice(0, 2) ?? []).join("; "));
      return compiler.compile(schema);
    });
  } catch (error) {
    throw new SkillhostError(400, "invalid_schema", `The JSON Schema is not valid: ${messageOf(error)}.`);
  }
}

/** Undefined if it takes longer than `ms`. */
export function faultsWithin(ms: number, validate: ValidateFunction, value: unknown): string[] | undefined {
  return withinTime(ms, () => (validate(value) ? [] : describe(validate.errors ?? [])));
}

function describe(errors: ErrorObject[]): string[] {
  const faults = errors.slice(0, MAX_FAULTS).map(({ instancePath, keyword, message, params }) => {
    const where = instancePath.slice(1) || "the value";
    if (keyword === "additionalProperties") return `${where} must not have the property '${params.additionalProperty}'`;
    if (keyword === "enum") return `${where} must be one of ${JSON.stringify(params.allowedValues)}`;
    if (keyword === "const") return `${where} must be ${JSON.stringify(params.allowedValue)}`;
    return `${where} ${message}`;
  });
  if (errors.length > MAX_FAULTS) faults.push(`and ${errors.length - MAX_FAULTS} more`);
  return [...new Set(faults)];
}
