// A trail's leaves (docs/reference/trail-format.md). Once bodies.js has checked an entry's record, it puts
// that after the leaf. The two are then a header and a body, as an event is.
import { Reader, asText, fromBase64, latin1, orElse } from "./bytes.js";
import { isSoundHeader } from "./kind-events.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Range } from "./entry-walk.js" */
/** @import { Attribution } from "./kind.js" */

/**
 * What an erasure or an expiry says. Only an erasure has erases, which spells its ranges, and only an
 * expiry a retention. end is the index after the last that it names.
 * @typedef {{ranges: Range[], end: number, erases?: string, retention?: string}} Removal
 *
 * @typedef {{length: number, time: string, writer: string, removes?: Removal, commitment: Bytes}} TrailLeaf
 */

const saltBytes = 16, maxLeafLines = 5, maxErasedRanges = 1000, maxErased = 100_000;
const trailForm = /^kiln-trail\/v1\ntime (\d{4}-.+)\n(?:writer (.+)\n)?(?:(erase|expire) (.+)\n)?body (.{44})\n$/;

/** @type {Record<string, number>} */
const unitSeconds = { s: 1, h: 3600, d: 86_400, y: 366 * 86_400 };

/**
 * Returns null unless the ranges rise, and no two could be joined.
 * @type {(line: string) => Removal | null}
 */
function parseErasure(line) {
  const ranges = [];
  let end = -1, count = 0;
  for (const word of line.split(" ")) {
    const [, first, last] = /^(0|[1-9]\d{0,14})(?:-([1-9]\d{0,14}))?$/.exec(word) ?? [], start = Number(first);
    if (!(start > end) || Number(last) <= start) return null;
    end = Number(last ?? first) + 1;
    count += end - start;
    ranges.push({ start, end });
  }
  return ranges.length <= maxErasedRanges && count <= maxErased ? { ranges, end, erases: line } : null;
}

/** @type {(line: string) => Removal | null} */
function parseExpiry(line) {
  const [, below, count, unit] = /^(0|[1-9]\d{0,14}) after ([1-9]\d{0,9})([shdy])$/.exec(line) ?? [], end = Number(below);
  return Number(count) * unitSeconds[unit] <= 100 * unitSeconds.y ? { ranges: [{ start: 0, end }], end, retention: count + unit } : null;
}

/**
 * Reads the leaf at the start of some bytes, in its one spelling.
 * @type {(bytes: Bytes) => TrailLeaf | null}
 */
export function cutTrailLeaf(bytes) {
  const newline = 10;
  let length = 0;
  for (let lines = 0, last = false; lines < maxLeafLines && !last; lines++) {
    last = latin1(bytes.subarray(length, length + "body ".length)) === "body ";
    length = bytes.indexOf(newline, length) + 1;
  }
  const [, time = "", writer = "", verb, line, encoded = ""] = trailForm.exec(asText(bytes.subarray(0, length)) ?? "") ?? [];
  // An erasure has a writer, and an expiry has none.
  const removes = !verb ? undefined : (verb === "erase") !== (writer !== "") ? null : writer ? parseErasure(line) : parseExpiry(line);
  const commitment = fromBase64(encoded);
  return removes !== null && commitment?.length === 32 && isSoundHeader(time, writer, "", "") ? { length, time, writer, removes, commitment } : null;
}

/**
 * Reads a leaf and any record after it. The header ends with the record's salt and identity.
 * @type {(bytes: Bytes) => (Attribution & {leaf: TrailLeaf, opened: boolean}) | null}
 */
export function readTrailEntry(bytes) {
  const leaf = cutTrailLeaf(bytes), reader = new Reader(bytes);
  if (!leaf) return null;
  reader.take(leaf.length);
  const { time, writer } = leaf, opened = reader.left > 0;
  const identity = opened ? orElse(null, () => reader.take(saltBytes) && asText(reader.prefixed(2))) : "";
  const [, issuer = "", subject = ""] = /^([^ ]+) ([^]*)$/.exec(identity ?? "") ?? [];
  if (identity === null || identity && !(issuer && writer && isSoundHeader(time, writer, issuer, subject))) return null;
  return { header: bytes.subarray(0, reader.at), body: bytes.subarray(reader.at), time, writer, identity, leaf, opened };
}

/** @type {(removal: Removal, index: number) => boolean} */
export const namesIndex = ({ ranges }, index) => ranges.some(({ start, end }) => start <= index && index < end);
