// The terms of an entry that may be any bytes (docs/reference/search-format.md).
import { byteString, latin1 } from "./bytes.js";
import { baseName, checksumLines, ownChecksum } from "./checksum.js";
import { interpretHash } from "./condition.js";
import { jsonTerms } from "./terms-json.js";
import { unreadIn } from "./terms.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Rules, Term, Terms, Unread } from "./terms.js" */

/** @type {(sum: string, names: string[]) => Term[]} */
const checksumTerms = (sum, names) => [{ field: "sha256", value: sum }, ...names.filter(Boolean).map((value) => ({ field: "name", value }))];

/**
 * Returns the listed fields that some other parser might find in text that isn't JSON.
 * A backslash may start an escape, and a NUL may be of UTF-16, so either hides anything.
 * @type {(text: string, listed: string[]) => Unread[]}
 */
function mayHold(text, listed) {
  if (/[\\\0]/.test(text)) return unreadIn(...listed);
  return listed.filter((field) => text.includes(byteString(field.slice(field.lastIndexOf(".") + 1)))).map((field) => ({ field, text }));
}

/**
 * Does the same for the keys that are indexed in any log, which count only in double quotes.
 * @type {(text: string) => Unread[]}
 */
const mayHoldOwn = (text) => [
  ...text.includes('"sha256"') ? unreadIn("sha256") : [], ...text.includes('"name"') ? mayHold(text, ["name"]) : [],
];

/**
 * @param {Bytes} body
 * @param {string[]} listed
 * @param {string[]} taken the fields that a header gives: a key of JSON with such a name has "body." before it
 * @returns {Terms}
 */
export function bodyTerms(body, listed, taken = []) {
  const text = latin1(body);
  if (text.startsWith("kiln-placeholder/v1 ")) return { terms: [], unread: unreadIn(...listed, "sha256", "name") };
  const json = jsonTerms(text, listed, taken), own = ownChecksum(text), { lines, only } = checksumLines(text);
  return {
    terms: [
      ...json?.terms ?? [], ...own ? checksumTerms(own.sum, [own.name]) : [],
      ...lines.flatMap(({ sum, name }) => checksumTerms(sum, [name, name.replace(/^\.\//, ""), baseName(name)])),
    ],
    unread: json?.unread ?? (only ? [] : [...mayHold(text, listed), ...mayHoldOwn(text)]),
  };
}

/** @type {Rules} */
export const bytesRules = {
  kind: "bytes",
  listable: true,
  fields: [
    { name: "name", means: "the file's name in a checksum line, or that key of a JSON entry", inJSON: true },
    { name: "sha256", means: "the digest in a checksum line, or that key of a JSON entry", inJSON: true, interpret: interpretHash(256) },
  ],
  terms: bodyTerms,
};
