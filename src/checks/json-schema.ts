import { LRUCache } from "lru-cache";
import { messageOf } from "../errors/skillhost-error.ts";
import { compileWithin, faultsWithin } from "./schema-validator.ts";
import { INLINE_MS, inWorker } from "./time-limit.ts";

/** What is wrong with a value, one sentence for each fault; empty when it is valid. */
type Validator = (value: unknown) => Promise<string[]>;

/** A schema this short compiles in milliseconds. Its limit is generous, so that a busy machine still finds its faults. */
const SHORT = { characters: 2000, ms: 2000 };
const LONG_MS = 50;

const validators = new LRUCache<string, Validator>({
  max: 500,
  maxSize: 2_000_000,
  sizeCalculation: (_validator, text) => text.length,
});

/**
 * Throws `invalid_schema` when the schema itself is wrong. One that is slow to compile is left to a worker, and shows
 * such a fault when it checks a value. Calling it again with an equal schema is cheap.
 */
export function compileSchema(schema: Record<string, unknown>): Validator {
  const text = JSON.stringify(schema);
  const known = validators.get(text);
  if (known) return known;
  const compiled = compileWithin(text.length <= SHORT.characters ? SHORT.ms : LONG_MS, schema);
  const validator: Validator = async (value) => {
    try {
      return (compiled && faultsWithin(INLINE_MS, compiled, value)) ?? (await inWorker("validate", { schema, value }));
    } catch (error) {
      // A schema that refers only to itself overflows the stack.
      return [`the schema could not be checked: ${messageOf(error)}`];
    }
  };
  validators.set(text, validator);
  return validator;
}
