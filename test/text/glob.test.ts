import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { globMatcher } from "../../src/text/glob.ts";

test.each([
  ["*.py", ["a.py", ".py", ".hidden.py"], ["a/b.py", "a.pyc"]],
  ["**/*.py", ["a.py", "a/.b/c.py", "/a/b.py"], ["a.txt"]],
  ["**.md", ["a.md", "a/b.md"], ["a.txt"]],
  ["a/**", ["a", "a/b", "a/b/c"], ["ab"]],
  ["*/**", ["a/b"], ["a"]],
  ["a/**/b", ["a/b", "a/x/y/b"], ["a/xb"]],
  ["a**b", ["axb"], ["a/b"]],
  ["./a?c", ["abc", "a😀c", "a\nc"], ["a/c", "ac"]],
  ["[a-c]x[!0-9]", ["axy"], ["dxy", "ax1", "ax/"]],
  ["[[:digit:]_][]-]", ["1]", "_-"], ["a]"]],
  ["*.{js,t{s,sx}}", ["a.js", "a.ts", "a.tsx"], ["a.t"]],
  ["{**/a,b/*}", ["a", "x/y/a", "b/c"], ["c"]],
  ["f{08..11}{a..b}", ["f08a", "f11b"], ["f8a", "f12a", "f10c"]],
  ["*.@(pem|key)", ["a.pem", "a.key"], ["a.txt"]],
  ["+(ab)", ["abab"], ["", "aba"]],
  ["!*.md", ["a.txt"], ["a.md"]],
  ["\\*a", ["*a"], ["ba"]],
  ["**/[id].tsx", ["app/[id].tsx", "i.tsx"], ["id.tsx"]],
  ["[2024-01] *", ["[2024-01] notes"], ["2 notes"]],
  ["*(1).txt", ["report (1).txt"], ["report.txt"]],
  ["{a}*{b,[c", ["{a}x{b,[c"], ["axb"]],
  ["caf\u00e9*", ["cafe\u0301.txt"], ["cafe.txt"]],
  ["cafe\u0301.txt", ["caf\u00e9.txt"], ["cafe.txt"]],
])("%j matches what it names and nothing else", (pattern, yes, no) => {
  expect([...yes, ...no].filter(globMatcher(pattern))).toEqual(yes);
});

test("a pattern that cannot be used is refused with the cause", () => {
  expect(() => globMatcher("*".repeat(1001))).toThrow("at most 1000 characters");
  expect(() => globMatcher("!(a|b)")).toThrow("!(…) is not supported");
  expect(() => globMatcher("{1..600}{1..600}")).toThrow("more than 1000 numbers");
});

test("patterns that would keep a backtracking matcher busy for years give their answer", () => {
  const name = `${"a_".repeat(120)}.json`;
  for (const pattern of [
    `**/${"*_".repeat(100)}*.csv`,
    `${"{a,a_,*}".repeat(100)}x`,
    `${"+(".repeat(200)}*${")".repeat(200)}x`,
  ])
    expect(globMatcher(pattern)(name)).toBe(false);
  expect(globMatcher(`[${"[:a:]".repeat(190)}`)(name)).toBe(false);
});

test("a contrived pattern is given up on, and a usual one never is", () => {
  const names = fc.sample(fc.stringMatching(/^[ab]{200}$/), { seed: 1, numRuns: 2000 });
  expect(() => names.filter(globMatcher(`${"*{a,?}".repeat(100)}*a${"?".repeat(60)}`))).toThrow("too slow");
  const runs = Array.from({ length: 10_000 }, (_, n) => `run_${n}_lr_0_001_bs_32_wd_0_01_seed_7_fold_3.json`);
  expect(runs.filter(globMatcher("**/*_*_*_*_*_*_*_*.json"))).toHaveLength(10_000);
});

const from = (units: string[]) => fc.string({ unit: fc.constantFrom(...units), minLength: 1, maxLength: 6 });

test("within one name it agrees with bash", () => {
  const pairs = fc.sample(fc.tuple(from(["a", "b", ".", "*", "?", "[ab]", "[!a]", "@(a|b.)"]), from(["a", "b", "."])), {
    seed: 1,
    numRuns: 2000,
  });
  const input = pairs.map(([pattern, name]) => `[[ ${name} == ${pattern} ]]; echo $?`).join("\n");
  const answers = execFileSync("bash", ["-O", "extglob"], { input, encoding: "utf8" }).split("\n");
  expect(pairs.filter(([pattern, name], index) => globMatcher(pattern)(name) !== (answers[index] === "0"))).toEqual([]);
});

test("any name matches itself, however it is punctuated", () => {
  fc.assert(
    fc.property(from("ab/*?[]{}(),|^-\\+@. é".split("")), (name) => name.startsWith("./") || globMatcher(name)(name)),
    { seed: 1, numRuns: 3000 },
  );
});
