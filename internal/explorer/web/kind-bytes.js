// Logs of opaque entries.
import { lookUp, submit } from "./api.js";
import { asText, equal, hex, readItems, utf8 } from "./bytes.js";
import { counted, readable } from "./format.js";
import { bodyQuery, digestEntry, fileSHA256 } from "./kind-bytes-find.js";
import { leafHash, tileWidth } from "./merkle.js";
import { bytesRules } from "./terms-bytes.js";
/** @import { Attempt } from "./api.js" */
/** @import { Bytes } from "./bytes.js" */
/** @import { Input, Kind } from "./kind.js" */

const maxEntryBytes = 65535;

/** One line of sha256sum's output. It captures the start of the hash, and the name. */
export const digestLine = /^\\?([0-9a-f]{8})[0-9a-f]{56} [ *]([^\n]+)\n?$/;

/**
 * @param {Input} input
 * @param {Attempt} attempt
 * @param {number} limit in bytes
 * @param {(leaf: Bytes) => Bytes} sentPart returns what a leaf's writer sent
 */
export async function addBody({ text, file, digest }, attempt, limit, sentPart) {
  const entry = !file ? utf8(text) : digest ? digestEntry(await fileSHA256(file), file.name) : new Uint8Array(await file.arrayBuffer());
  if (entry.length > limit) {
    throw new Error(`That is ${counted(entry.length, "byte")}, and an entry holds ${counted(limit, "byte")} at most. Drop it as a file to add its SHA-256.`);
  }
  const { index, duplicate } = await submit("add", "application/octet-stream", entry, attempt);
  return { index, duplicate: duplicate === true, matches: (/** @type {Bytes} */ leaf) => equal(sentPart(leaf), entry) };
}

/** @type {Kind} */
export const bytesKind = {
  bundleDir: "entries",
  prompt: "Paste an entry or a SHA-256, or drop a file",
  unchecked: "Older tiles and other entries were not checked",
  digests: true,
  maxBytes: maxEntryBytes,
  rules: bytesRules,

  split: (bundle) => readItems(bundle, (reader) => reader.prefixed(2), tileWidth),

  summary(leaf) {
    if (leaf.length === 0) return "(empty)";
    const text = readable(leaf);
    if (text === null) return `(${counted(leaf.length, "byte")}) ${hex(leaf.subarray(0, 48))}`;
    // A whole hash would push the file's name out of the row.
    return text.replace(digestLine, "$1… $2").slice(0, 200).replace(/[\t\r\n]+/g, " ");
  },

  fields: async () => null,

  report: async (leaf) => ({ entry: leaf, text: asText(leaf) ?? "hex:" + hex(leaf) }),

  async query(input) {
    const { query, entries, only } = await bodyQuery(input, maxEntryBytes), hashes = await Promise.all(entries.map(leafHash));
    return {
      ...query,
      hashes: only ? hashes : undefined,
      async ask(signal) {
        for (const hash of hashes) {
          const index = await lookUp(hash, signal);
          if (index !== null) return index;
        }
        return null;
      },
    };
  },

  add: (input, attempt) => addBody(input, attempt, maxEntryBytes, (leaf) => leaf),
};
