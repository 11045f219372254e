// Looking keys up in one segment of the index (docs/reference/search-format.md). Pairs are held
// in hex, which sorts as their bytes do.
import { CheckFailed, concat, equal, hex, readItems, sha256 } from "./bytes.js";
import { remember } from "./memo.js";
import { NotATile, fetchFile, isMissing, isPageOfText, withFreshRetry } from "./tiles.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Segment } from "./index-statement.js" */

/**
 * A page or a node, as its parent vouches for it. first is its first pair, and next
 * that of the file after it. Either is "" if nothing above it says.
 * @typedef {{level: number, index: number, hash: Bytes, first: string, next: string}} IndexFile
 *
 * An entry to read. It is keyed if the index says that it has a key of every term.
 * @typedef {{index: number, keyed: boolean}} Candidate
 */

const pagePairs = 2048, fanOut = 256, pairBytes = 16, keyDigits = 24;

/** The reserved keys: of entries whose terms the index may lack, and of erased ones, which have no other. */
const unreadKey = "0".repeat(keyDigits), erasedKey = "1".padStart(keyDigits, "0");

/** Enough for a page and a node for each key of the largest question. */
const keptIndexFiles = 96;

/** A SegmentLost means that a file is gone, as it is some time after a merge. */
export class SegmentLost extends Error {}

/** @type {(key: string, offset: number) => string} */
const pairOf = (key, offset) => key + offset.toString(16).padStart(8, "0");

/** @param {string} pair */
const offsetOf = (pair) => parseInt(pair.slice(keyDigits), 16);

/**
 * Returns how many pairs a segment has, and then how many files at each level up to the top.
 * @param {Segment} segment
 */
function levelWidths({ pairs }) {
  const widths = [pairs, Math.ceil(pairs / pagePairs)];
  for (let n = widths[1]; n > 1; ) widths.push((n = Math.ceil(n / fanOut)));
  return widths;
}

/**
 * Returns a file's pairs, with a child's hash beside each of a node's. It checks all that
 * a reader who skips a file relies on.
 * @type {(segment: Segment, file: IndexFile) => Promise<{pair: string, hash: Bytes}[]>}
 */
const readIndexFile = (segment, { level, index, hash, first, next }) => withFreshRetry(async (cache) => {
  const path = `${segment.dir}${level}-${index}`, { status, headers, body } = await fetchFile(path, cache);
  if (isMissing(status)) throw new SegmentLost(`The index's file ${path} is missing.`);
  if (status !== 200) throw new Error(`${path} can't be read: the server answered ${status}.`);
  if (!equal(await sha256(concat([level], body)), hash)) {
    throw isPageOfText(headers) ? new NotATile(`${path} can't be read: the server sent a page of text in its place.`)
      : new CheckFailed(`${path} is not the file that the index's statement vouches for.`);
  }
  const malformed = new CheckFailed(`The log signed for ${path}, which breaks the index's format.`);
  const [most, hashBytes] = level === 0 ? [pagePairs, 0] : [fanOut, 32];
  if (body.length !== Math.min(most, levelWidths(segment)[level] - index * most) * (pairBytes + hashBytes)) throw malformed;
  const items = readItems(body, (reader) => ({ pair: hex(reader.take(pairBytes)), hash: reader.take(hashBytes) }));
  const inOrder = items.every(({ pair }, i) => offsetOf(pair) < segment.end - segment.start && (i === 0 || items[i - 1].pair < pair) && (!next || pair < next));
  if (!inOrder || first && items[0].pair !== first) throw malformed;
  return items;
});

/**
 * Returns the greatest offset below a limit that has some property, or -1. Limits never rise from call to call.
 * @typedef {(limit: number) => Promise<number>} Cursor
 */

/**
 * Returns the cursor of one key. It reads only the page that holds its answer.
 * @type {(segment: Segment, read: (file: IndexFile) => ReturnType<typeof readIndexFile>, key: string) => Cursor}
 */
function keyCursor(segment, read, key) {
  const root = { level: levelWidths(segment).length - 2, index: 0, hash: segment.root, first: "", next: "" };
  /** @type {(file: IndexFile, bound: string) => Promise<number>} */
  async function descend(file, bound) {
    const items = await read(file);
    let below = 0;
    for (let above = items.length; below < above; ) {
      const middle = (below + above) >> 1;
      if (items[middle].pair < bound) below = middle + 1;
      else above = middle;
    }
    if (below === 0) return -1;
    const { pair, hash } = items[below - 1];
    if (file.level === 0) return pair.startsWith(key) ? offsetOf(pair) : -1;
    return descend({ level: file.level - 1, index: file.index * fanOut + below - 1, hash, first: pair, next: items[below]?.pair ?? file.next }, bound);
  }
  let last = Infinity;
  return async (limit) => (last < limit ? last : (last = await descend(root, pairOf(key, limit))));
}

/** @type {(cursors: Cursor[]) => Cursor} */
const anyCursor = (cursors) => async (limit) => Math.max(-1, ...await Promise.all(cursors.map((cursor) => cursor(limit))));

/**
 * Each cursor in turn skips to where the last one stopped. So beside a rare term, a common
 * one costs only a page for each of the rare one's entries.
 * @type {(cursors: Cursor[], floor: number) => Cursor}
 */
const everyCursor = (cursors, floor) => async (limit) => {
  let offset = limit - 1;
  for (let i = 0, agreed = 0; agreed < cursors.length && offset >= floor; i = (i + 1) % cursors.length) {
    const found = await cursors[i](offset + 1);
    agreed = found === offset ? agreed + 1 : 1;
    offset = found;
  }
  return offset;
};

/**
 * Returns a function that makes cursors, which share the files that they read.
 * @type {(segment: Segment, signal: AbortSignal) => (key: string) => Cursor}
 */
function cursorsOf(segment, signal) {
  const files = new Map();
  /** @param {IndexFile} file */
  const read = (file) => remember(files, keptIndexFiles, `${file.level}-${file.index}`, async () => {
    signal.throwIfAborted();
    return readIndexFile(segment, file);
  });
  return (key) => keyCursor(segment, read, key);
}

/**
 * Returns how many of a range's entries a segment has as erased. It reads files only if the range cuts the segment.
 * @type {(segment: Segment, range: {start: number, end: number}, signal: AbortSignal) => Promise<number>}
 */
export async function erasedInSegment(segment, range, signal) {
  const floor = Math.max(range.start - segment.start, 0), limit = Math.min(range.end, segment.end) - segment.start;
  if (segment.erased === 0 || limit <= floor) return 0;
  if (floor <= segment.expired && segment.end <= range.end) return segment.erased;
  const next = cursorsOf(segment, signal)(erasedKey);
  let count = 0;
  for (let offset = await next(limit); offset >= floor; offset = await next(offset)) count++;
  return count;
}

/**
 * Yields a range's entries that have the key of unread ones, or a key of every term, newest first.
 * @param {Segment} segment
 * @param {string[][]} keys those of each term
 * @param {{start: number, end: number}} range
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Candidate>}
 */
export async function* segmentCandidates(segment, keys, range, signal) {
  if (segment.pairs === 0) return;
  const cursor = cursorsOf(segment, signal), floor = Math.max(range.start - segment.start, 0);
  const nextKeyed = everyCursor(keys.map((some) => anyCursor(some.map(cursor))), floor), nextUnread = cursor(unreadKey);
  for (let limit = Math.min(range.end, segment.end) - segment.start, keyed = limit, unread = limit; limit > floor; ) {
    [keyed, unread] = await Promise.all([keyed < limit ? keyed : nextKeyed(limit), nextUnread(limit)]);
    limit = Math.max(keyed, unread);
    if (limit >= floor) yield { index: segment.start + limit, keyed: keyed === limit };
  }
}
