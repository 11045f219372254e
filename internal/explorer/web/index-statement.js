// The log's signed word for its index (docs/reference/search-format.md).
import { CheckFailed, asText, base64, fromBase64, hex, sha256, utf8 } from "./bytes.js";
import { shortKey, splitNote } from "./note.js";
import { checkSignature, keyTypes } from "./signature.js";
import { isFieldName } from "./terms.js";
import { fetchFile, isMissing } from "./tiles.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Checkpoint, Key } from "./note.js" */

/**
 * A segment's dir is its folder, with a slash at its end. In a trail, expired counts its first entries, which
 * have no pairs, and erased those that have the key of erased entries.
 * @typedef {{dir: string, start: number, end: number, pairs: number, root: Bytes, after: number, expired: number, erased: number}} Segment
 * @typedef {Checkpoint & {file: string, version: number, kind: string, listed: string[], cover: Segment[], signer: Key}} Statement
 */

const maxStatementBytes = 2 << 20, maxSegments = 1 << 14, maxListed = 32;
const minSegmentEntries = 1 << 12, maxSegmentEntries = 1 << 24, maxSegmentPairs = 1 << 24;

/** The version of the rules that this page has. An index of an earlier one can miss matches. */
export const rulesVersion = 2;

const statementForm = /^kiln search statement v([12])\norigin ([^\n]+)\nsize (0|[1-9]\d{0,14})\nroot (\S+)\nkind ([^\n]+)\nrules \1\n((?:field [^\n]+\n)*)cover (\S+)\n$/;
const segmentForm = /^segment (0|[1-9]\d*) ([1-9]\d*) (0|[1-9]\d*) (\S+)(?: ([1-9]\d{0,14}) (0|[1-9]\d*) (0|[1-9]\d*))?$/;
const laterVersion = /(?:^|\n)(?:kiln search statement v|rules )(?![12]\n)[1-9]\d*\n/;

/** @param {string} why */
const falseStatement = (why) => new CheckFailed(`The index's statement is malformed: ${why}.`);

/** @param {string} text lines that each end in LF */
const linesOf = (text) => text.split("\n").slice(0, -1);

/** @type {(start: number, length: number) => boolean} */
function isSegmentRange(start, length) {
  if (length < minSegmentEntries) return length > 0 && start % minSegmentEntries === 0;
  return length <= maxSegmentEntries && (length & (length - 1)) === 0 && start % length === 0;
}

/**
 * Reads segments that must hold each entry of a tree, once.
 * @type {(lines: string[], size: number, version: number, listed: string[]) => Promise<Segment[]>}
 */
async function readCover(lines, size, version, listed) {
  if (lines.length > maxSegments) throw falseStatement("it has too many segments");
  const rules = hex(await sha256(utf8(listed.join("\n")))).slice(0, 16), emptyRoot = base64(await sha256(new Uint8Array(1)));
  let covered = 0, expiredBelow = 0;
  const cover = lines.map((line) => {
    const parts = segmentForm.exec(line) ?? [], [start, end, pairs] = parts.slice(1).map(Number), root = fromBase64(parts[4] ?? "");
    const fits = pairs > 0 ? pairs <= maxSegmentPairs : parts[4] === emptyRoot;
    const [after, expired, erased] = [5, 6, 7].map((i) => Number(parts[i] ?? 0));
    // What has expired is a prefix of the tree.
    const mayForget = !after || version > 1 && expired + erased > 0 && erased <= Math.min(end - start - expired, pairs) && (expired === 0 || expiredBelow === start);
    if (start !== covered || !isSegmentRange(start, end - start) || !fits || !mayForget || root?.length !== 32) throw falseStatement(`it has no sound segment from entry ${covered}`);
    covered = end;
    expiredBelow += expired;
    return { dir: `search/v${version}-${rules}/${[start, end, ...after ? [after, expired, erased] : []].join("-")}/`, start, end, pairs, root, after, expired, erased };
  });
  if (covered !== size) throw falseStatement(`its segments cover ${covered} entries of ${size}`);
  return cover;
}

/**
 * Returns the key that signed a statement. One that no trusted key signed is no failed
 * check: the keys may just have changed.
 * @type {(note: Checkpoint, trusted: Key[]) => Promise<Key>}
 */
async function statementSigner(note, trusted) {
  const keys = trusted.filter((key) => key.type === keyTypes.ed25519 && key.name === note.origin);
  if (keys.length === 0) throw new Error("The index is signed with the log's Ed25519 key, which is not among those that this page trusts. Pin the whole file that kiln keys writes.");
  let signer;
  for (const key of keys) {
    const line = note.lines.find((line) => shortKey(line) === shortKey(key));
    if (!line) continue;
    const { state } = await checkSignature(key, line.signature, note);
    if (state === "invalid") throw new CheckFailed(`The signature by ${shortKey(key)} on the index's statement is not valid.`);
    if (state === "unchecked") throw new Error("This browser can't check the index's Ed25519 signature. Use a newer one, or kiln search.");
    signer ??= key;
  }
  if (!signer) throw new Error(`The index's statement is not signed by ${keys.map(shortKey).join(" or ")}.`);
  return signer;
}

/**
 * Checks all of a statement but its tree, which the caller must find in a checkpoint's.
 * @param {Bytes} bytes
 * @param {{origin: string, kind: string, keys: Key[]}} log
 * @returns {Promise<Statement>}
 */
export async function openStatement(bytes, log) {
  // What lacks the form is signed by nobody, and may be a proxy's page.
  const misshapen = (/** @type {string} */ why) => new Error(`The server's answer is not the index's statement: ${why}.`);
  const file = asText(bytes) ?? "", split = file.indexOf("kiln search statement v");
  if (laterVersion.test(file)) throw new Error("The index is of a newer format than this page reads. Reload the page.");
  if (split < 0) throw misshapen("it lacks the label");
  const coverText = file.slice(0, split), signed = splitNote(utf8(file.slice(split)), misshapen);
  const [, digit, origin, size, encodedRoot = "", kind, fields, coverHash] = statementForm.exec(signed.text) ?? [];
  const root = fromBase64(encodedRoot);
  if (root?.length !== 32) throw misshapen("its lines can't be read");
  if (origin !== log.origin) throw new CheckFailed(`The index's statement is for ${origin}, but the log is ${log.origin}.`);
  const note = { ...signed, origin, size: Number(size), root }, signer = await statementSigner(note, log.keys);

  if (base64(await sha256(utf8(coverText))) !== coverHash) throw new CheckFailed("The segments in the index's statement are not those that the log signed.");
  if (kind !== log.kind) throw new CheckFailed(`The index is for a log of kind ${kind}, but this one is of kind ${log.kind}.`);
  const listed = linesOf(fields).map((line) => line.slice("field ".length)), order = listed.map((name) => hex(utf8(name)));
  if (listed.length > maxListed || !listed.every(isFieldName) || order.some((name, i) => i > 0 && order[i - 1] >= name)) {
    throw falseStatement("its fields are not names in order");
  }
  if (coverText && !coverText.endsWith("\n")) throw falseStatement("its cover has no line end");
  const version = Number(digit), lines = linesOf(coverText);
  // Only an export needs the checkpoint that the index was built on. The page has a newer one.
  if (version > 1 && !fromBase64(/^checkpoint (.*)$/.exec(lines.pop() ?? "")?.[1] ?? "-")) throw falseStatement("it lacks its checkpoint");
  return { ...note, file, version, kind, listed, signer, cover: await readCover(lines, note.size, version, listed) };
}

/** Returns the file of the statement, or null if the log publishes none. */
export async function fetchStatement() {
  const { status, body } = await fetchFile("search/statement", "no-cache", maxStatementBytes);
  if (isMissing(status)) return null;
  if (status !== 200) throw new Error(`The index's statement can't be read: the server answered ${status}.`);
  return body;
}
