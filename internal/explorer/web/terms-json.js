// The terms of a JSON text (docs/reference/search-format.md).
import { asText, byteString, fromLatin1, orElse, utf8 } from "./bytes.js";
import { isWithin, lowerASCII, maxFieldBytes } from "./terms.js";
/** @import { Terms } from "./terms.js" */

const maxJSONDepth = 256;

/** No field is longer, so what is cut off a path can't matter. */
const maxPathLength = maxFieldBytes + 4;

/** Of text that is known to be JSON: a string with any colon after it, a bracket, or another value. */
const jsonTokens = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[[\]{}]|[^\s,[\]{}]+/g;

/**
 * Returns the text of a string, or null if it is spoiled.
 * @type {(quoted: string) => string | null}
 */
function unquoteJSON(quoted) {
  if (!/[\\\x80-\xff]/.test(quoted)) return quoted.slice(1, -1);
  const text = JSON.parse(asText(fromLatin1(quoted)) ?? "null");
  return text === null || /\p{Cs}/u.test(text) ? null : text;
}

/**
 * Cuts a path at the last dot before whatever a field's name can't have.
 * @param {string} path
 */
function longestField(path) {
  let field = path.split(/[=\p{Cc}]/u, 1)[0];
  if (field !== path) field = field.slice(0, field.lastIndexOf("."));
  // A character takes three bytes at most.
  while (3 * field.length > maxFieldBytes && utf8(field).length > maxFieldBytes) field = field.slice(0, field.lastIndexOf("."));
  return field;
}

/**
 * Returns null unless the text is JSON. JSON.parse checks only the grammar here, as
 * it would drop a repeated key and spell a number anew.
 * @param {string} entry a byte string
 * @param {string[]} listed
 * @param {string[]} taken the fields that a header gives
 */
export function jsonTerms(entry, listed, taken) {
  const text = entry.replace(/^\xef\xbb\xbf/, ""), indexed = [...listed, "name", "sha256"];
  if (orElse(undefined, () => JSON.parse(text)) === undefined) return null;
  /** @type {Terms} */
  const found = { terms: [], unread: [] };

  /** @type {(path: string, token: string) => void} */
  function add(path, token) {
    if (!indexed.some((field) => isWithin(path, field))) return;
    const field = longestField(path), unquoted = token[0] === '"' ? unquoteJSON(token) : token;
    if (unquoted === null) return void found.unread.push({ field });
    const value = byteString(unquoted);
    found.terms.push({ field, value });
    if (isWithin(path, "sha256")) found.terms.push({ field: "sha256", value: lowerASCII(value).replace(/^sha256:/, "") });
  }

  // dotted is a path with a dot before each key. enclosing has that of each open object and array.
  const enclosing = [];
  let dotted = "";
  for (const [token, quoted, colon] of text.matchAll(jsonTokens)) {
    // No field has the key "=", so the values below a spoiled one count only for those above it.
    if (colon) dotted = `${enclosing.at(-1)}.${unquoteJSON(quoted) ?? "="}`.slice(0, maxPathLength);
    else if (token === "{" || token === "[") enclosing.push(dotted);
    else if (token === "}" || token === "]") dotted = enclosing.pop() ?? "";
    else {
      const path = dotted.slice(1);
      add(path, token);
      if (taken.some((field) => isWithin(path, field))) add("body." + path, token);
    }
    if (enclosing.length > maxJSONDepth) return null;
  }
  return found;
}
