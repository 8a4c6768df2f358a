import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeText, encodeLike } from "../../src/text/decode-text.ts";

const saved = (text: string) => [
  Buffer.from(text),
  Buffer.from(`\uFEFF${text}`),
  Buffer.from(`\uFEFF${text}`, "utf16le"),
  Buffer.from(`\uFEFF${text}`, "utf16le").swap16(),
];

test("text reads the same in each encoding that a mark names, and is written back as it was", () => {
  const text = fc.string({ unit: "grapheme" }).filter((each) => !/\0|^\uFEFF/.test(each));
  fc.assert(
    fc.property(text, (each) => {
      for (const bytes of saved(each)) {
        expect(decodeText(bytes)).toBe(each);
        expect(encodeLike(bytes, each)).toEqual(bytes);
      }
    }),
    { seed: 1 },
  );
});

test("a binary file, and text in an encoding that nothing names, are not text", () => {
  const [gbk, bareUtf16, utf32] = [
    [0xb2, 0xe8],
    [0x61, 0],
    [0xff, 0xfe, 0, 0, 0x61, 0, 0, 0],
  ];
  for (const bytes of [gbk, bareUtf16, utf32]) expect(decodeText(Buffer.from(bytes))).toBeUndefined();
});
