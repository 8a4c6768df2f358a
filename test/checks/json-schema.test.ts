import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { compileSchema } from "../../src/checks/json-schema.ts";

test("each fault names its place and what is wanted", async () => {
  const validate = compileSchema({
    type: "object",
    properties: { size: { enum: ["S", "M"] }, items: { type: "array", items: { type: "integer" } } },
    required: ["name"],
    additionalProperties: false,
  });
  expect(await validate({ size: "XL", items: [1, "2"], colour: "red" })).toEqual([
    "the value must have required property 'name'",
    "the value must not have the property 'colour'",
    'size must be one of ["S","M"]',
    "items/1 must be integer",
  ]);
});

test("a valid value has no faults, and is not changed", async () => {
  const value = {};
  expect(await compileSchema({ properties: { a: { default: 1, format: "odd", "x-note": "hi" } } })(value)).toEqual([]);
  expect(value).toEqual({});
});

test("a long list of faults is cut", async () => {
  expect((await compileSchema({ items: { type: "string" } })(Array(1000).fill(0))).slice(10)).toEqual(["and 990 more"]);
});

test.each([
  { $schema: "http://json-schema.org/draft-07/schema#", items: [{ type: "string" }] },
  { $schema: "https://json-schema.org/draft/2020-12/schema", prefixItems: [{ type: "string" }] },
  { prefixItems: [{ type: "string" }] },
  { $async: true, items: { type: "string" } },
])("%j is understood", async (schema) => {
  expect(await compileSchema(schema)([1])).toEqual(["0 must be string"]);
});

test("a pattern may escape more than it needs to, or use Unicode classes", async () => {
  const validate = compileSchema({ prefixItems: [{ pattern: "^\\d\\-\\d$" }, { pattern: "^\\p{Script=Han}+$" }] });
  expect(await validate(["1-2", "用户"])).toEqual([]);
  expect(await validate(["12", "user"])).toHaveLength(2);
});

test("schemas with the same $id do not meet", async () => {
  compileSchema({ $id: "urn:test:same", type: "string" });
  expect(await compileSchema({ $id: "urn:test:same", type: "number" })(1)).toEqual([]);
  expect(() => compileSchema({ $ref: "urn:test:same" })).toThrow("can't resolve reference");
});

test.each([
  [{ type: "strnig" }, "type must be one of"],
  [{ required: "name" }, "required must be array"],
  [{ pattern: "(" }, "Invalid regular expression"],
])("the wrong schema %j is refused with the reason", (schema, reason) => {
  expect(() => compileSchema(schema)).toThrow(
    expect.objectContaining({ code: "invalid_schema", message: expect.stringContaining(reason) }),
  );
});

test("a schema that would never finish gives a fault", async () => {
  expect(await compileSchema({ pattern: "^(a+)+$" })(`${"a".repeat(60)}!`)).toEqual([
    expect.stringContaining("took more than"),
  ]);
  expect(await compileSchema({ allOf: [{ $ref: "#" }] })(1)).toEqual([expect.stringContaining("could not be checked")]);
});

test("the server's thread goes on while a slow pattern is tried", async () => {
  const slow = compileSchema({ pattern: "^(a+)+$" })(`${"a".repeat(60)}!`);
  expect(await Promise.race([slow, setImmediate("served")])).toBe("served");
  await slow;
});

test("a large schema and a large value get the right answer, wherever they are checked", async () => {
  const properties = Object.fromEntries(Array.from({ length: 1000 }, (_, n) => [`p${n}`, { type: "string" }]));
  expect(await compileSchema({ properties })({ p1: "a", p999: 1 })).toEqual(["p999 must be string"]);
  const items = [...Array.from({ length: 1000 }, (_, id) => ({ id })), { id: "x" }];
  const schema = { uniqueItems: true, items: { properties: { id: { type: "integer" } } } };
  expect(await compileSchema(schema)(items)).toEqual(["1000/id must be integer"]);
});
