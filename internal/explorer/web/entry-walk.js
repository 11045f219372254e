// Reading the entries that may have some terms, newest first. The index says which to read, and
// those that it doesn't cover are all read. So a stale index costs time, and hides nothing.
import { openEntries } from "./entries.js";
import { segmentCandidates } from "./index-segment.js";
import { tileWidth } from "./merkle.js";
import { termKey } from "./terms.js";
import { takingTurns } from "./turns.js";
/** @import { Entry, EntrySource } from "./entries.js" */
/** @import { Candidate } from "./index-segment.js" */
/** @import { Statement } from "./index-statement.js" */
/** @import { Term } from "./terms.js" */

/**
 * @typedef {{start: number, end: number}} Range
 *
 * Some checked entries of one bundle, newest first. After them, only those below left are still to come.
 * @typedef {{entries: (Candidate & Entry)[], left: number}} Stride
 */

const parallelBundles = 4, parallelSegments = 8;

/**
 * Groups candidates so that each group takes only a few bundles.
 * @param {AsyncIterable<Candidate> | Iterable<Candidate>} candidates
 */
async function* inBatches(candidates) {
  /** @type {Map<number, Candidate[]>} */
  let batch = new Map();
  for await (const candidate of candidates) {
    const tile = Math.floor(candidate.index / tileWidth);
    if (!batch.has(tile) && batch.size === parallelBundles) {
      yield batch;
      batch = new Map();
    }
    if (!batch.get(tile)?.push(candidate)) batch.set(tile, [candidate]);
  }
  if (batch.size > 0) yield batch;
}

/** @type {(start: number, end: number) => Generator<Candidate>} */
function* everyEntry(start, end) {
  for (let index = end - 1; index >= start; index--) yield { index, keyed: false };
}

/**
 * @param {EntrySource} source
 * @param {Range} range
 * @param {Statement | null} statement or null to read every entry
 * @param {Term[][]} terms an entry is read if it has one of every list
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Stride>}
 */
export async function* walkEntries(source, range, statement, terms, signal) {
  const keys = await Promise.all(terms.map((some) => Promise.all(some.map(termKey)))), turn = takingTurns();
  const parts = (statement?.cover ?? []).filter(({ start, end }) => start < range.end && end > range.start)
    .map((segment) => ({ start: Math.max(segment.start, range.start), batches: inBatches(segmentCandidates(segment, keys, range, signal)) }));
  const tail = Math.max(statement?.size ?? 0, range.start);
  if (range.end > tail) parts.push({ start: tail, batches: inBatches(everyEntry(tail, range.end)) });
  for (parts.reverse(); parts.length > 0; ) {
    const started = parts.splice(0, parallelSegments).map((part) => ({ ...part, first: part.batches.next() }));
    // Each failure is met in its turn below, unless the walk has ended by then.
    for (const { first } of started) first.catch(() => {});
    for (const { start, batches, first } of started) {
      for (let next = await first; !next.done; next = await batches.next()) {
        signal.throwIfAborted();
        for (const { candidates, leaves } of await Promise.all([...next.value].map(async ([tile, candidates]) => ({ candidates, leaves: await source.tree.bundle(tile) })))) {
          let done = 0;
          for await (const entries of openEntries(source, leaves, candidates.map(({ index }) => index))) {
            await turn();
            signal.throwIfAborted();
            yield { entries: entries.map((entry) => ({ ...candidates[done++], ...entry })), left: entries[entries.length - 1].index };
          }
        }
      }
      signal.throwIfAborted();
      yield { entries: [], left: start };
    }
  }
}
