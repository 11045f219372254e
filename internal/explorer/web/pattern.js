// Text in which * stands for any bytes.

/**
 * The literal parts around the stars. With only one, it is exact.
 * @typedef {string[]} Pattern
 */

/**
 * \* is a star, and \\ a backslash. Any other backslash stands for itself.
 * @type {(text: string) => Pattern}
 */
export function parsePattern(text) {
  const parts = [""];
  for (const [token, escaped] of text.matchAll(/\\([\\*])|[^]/g)) {
    if (token === "*") parts.push("");
    else parts[parts.length - 1] += escaped ?? token;
  }
  return parts;
}

/** @param {Pattern} pattern */
export const patternText = (pattern) => pattern.map((part) => part.replace(/[\\*]/g, "\\$&")).join("*");

/** @param {Pattern} pattern */
export const isExact = (pattern) => pattern.length === 1;

/** @type {(pattern: Pattern, value: string) => boolean} */
export function matchesPattern(pattern, value) {
  if (isExact(pattern)) return value === pattern[0];
  if (!value.startsWith(pattern[0])) return false;
  let at = pattern[0].length;
  for (const part of pattern.slice(1, -1)) {
    const found = value.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return value.slice(at).endsWith(pattern[pattern.length - 1]);
}
