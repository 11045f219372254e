// Checkpoints and verifier keys, as text (c2sp.org/tlog-checkpoint, c2sp.org/signed-note).
import { CheckFailed, asText, fromBase64, hex } from "./bytes.js";
/** @import { Bytes } from "./bytes.js" */

/**
 * @typedef {{name: string, id: string, signature: Bytes}} SignatureLine
 * @typedef {{origin: string, size: number, root: Bytes, text: string, note: string, lines: SignatureLine[]}} Checkpoint
 * @typedef {{encoded: string, name: string, id: string, type: number, material: Bytes}} Key
 */

const maxSignatures = 100;

/**
 * Splits a note into its text and its signature lines, and checks none.
 * @param {Bytes} bytes
 * @param {(why: string) => Error} malformed
 */
export function splitNote(bytes, malformed) {
  const note = asText(bytes);
  if (note === null || /[\0-\x09\x0b-\x1f]/.test(note)) throw malformed("it is not plain text");
  const split = note.lastIndexOf("\n\n");
  if (split < 0 || !note.endsWith("\n")) throw malformed("it has no signatures");
  const lines = note.slice(split + 2, -1).split("\n").map((line) => {
    const [, name, encoded = ""] = /^— ([^\s+]+) (\S+)$/.exec(line) ?? [];
    const signature = fromBase64(encoded);
    if (!signature || signature.length < 5) throw malformed("a signature line can't be read");
    return { name, id: hex(signature.subarray(0, 4)), signature: signature.subarray(4) };
  });
  if (lines.length > maxSignatures) throw malformed(`it has more than ${maxSignatures} signatures`);
  return { text: note.slice(0, split + 1), note, lines };
}

/**
 * Checks a checkpoint's form, and no signature.
 * @param {Bytes} bytes
 * @returns {Checkpoint}
 */
export function parseCheckpoint(bytes) {
  const malformed = (/** @type {string} */ why) => new CheckFailed(`The log's checkpoint is damaged: ${why}.`);
  const signed = splitNote(bytes, malformed);
  const [origin, size = "", encodedRoot = ""] = signed.text.split("\n");
  const root = fromBase64(encodedRoot);
  if (!origin) throw malformed("it has no origin");
  if (!/^(0|[1-9]\d*)$/.test(size) || !Number.isSafeInteger(Number(size))) throw malformed("line 2 is not a size below 2^53");
  if (root?.length !== 32) throw malformed("line 3 is not a SHA-256 hash");
  return { origin, size: Number(size), root, ...signed };
}

/**
 * @param {string} encoded
 * @returns {Key}
 */
export function parseKey(encoded) {
  if (/PRIVATE[+ ]KEY/.test(encoded)) throw new Error("That is a private key. Keep it secret, and pin the verifier key.");
  const [, name, id, rest = ""] = /^([^\s+]+)\+([0-9a-f]{8})\+(\S+)$/i.exec(encoded) ?? [];
  const typed = fromBase64(rest);
  if (!typed || typed.length < 2) throw new Error("A verifier key is one line of three parts: name+8 hex digits+base64.");
  return { encoded, name, id: id.toLowerCase(), type: typed[0], material: typed.subarray(1) };
}

/** @param {{name: string, id: string}} key */
export const shortKey = (key) => `${key.name}+${key.id}`;
