import { z } from "zod";

/**
 * Reads a key that has no value as the schema's "none": an optional key is left out, and a named entry such as an
 * agent has all its defaults. A list whose absence means "all" keeps its blank, so that the schema refuses it.
 */
export function settleBlanks(schema: z.core.$ZodType, value: unknown): unknown {
  const shape = unwrap(schema);
  if (shape instanceof z.ZodArray && Array.isArray(value))
    return value.map((item) => settleBlanks(shape.element, item));
  if (!z.core.util.isPlainObject(value)) return value;
  const entries = Object.entries(value);
  if (shape instanceof z.ZodRecord) {
    const blank = unwrap(shape.valueType) instanceof z.ZodObject ? {} : null;
    return Object.fromEntries(entries.map(([key, entry]) => [key, settleBlanks(shape.valueType, entry ?? blank)]));
  }
  if (!(shape instanceof z.ZodObject)) return value;
  return Object.fromEntries(
    entries.flatMap(([key, entry]) => {
      if (!Object.hasOwn(shape.shape, key)) return [[key, entry]];
      return meansNone(shape.shape[key], entry) ? [] : [[key, settleBlanks(shape.shape[key], entry)]];
    }),
  );
}

function meansNone(field: z.core.$ZodType, value: unknown): boolean {
  if ((value !== null && value !== "") || z.safeParse(field, value).success) return false;
  const { success, data } = z.safeParse(field, undefined);
  return success && (!(unwrap(field) instanceof z.ZodArray) || (Array.isArray(data) && data.length === 0));
}

/** The schema that says which keys or items a value has. */
function unwrap(schema: z.core.$ZodType): z.core.$ZodType {
  if (schema instanceof z.ZodPipe) return unwrap(schema.in instanceof z.ZodTransform ? schema.out : schema.in);
  const isWrapper =
    schema instanceof z.ZodOptional ||
    schema instanceof z.ZodNullable ||
    schema instanceof z.ZodDefault ||
    schema instanceof z.ZodPrefault;
  return isWrapper ? unwrap(schema.unwrap()) : schema;
}
