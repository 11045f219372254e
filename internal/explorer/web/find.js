// Finding an entry. The write side's lookup is quick, but may be absent and proves nothing by
// its silence. So Find goes on to the signed index, and where that can't tell, to every entry.
import { Unanswered } from "./api.js";
import { keptFrom } from "./bodies.js";
import { CheckFailed, equal } from "./bytes.js";
import { entryAt } from "./entries.js";
import { walkEntries } from "./entry-walk.js";
import { SegmentLost } from "./index-segment.js";
import { rulesVersion } from "./index-statement.js";
import { acceptedOf, checkpointOver, expiryOver, rulesOf, trustedStatement } from "./index-trust.js";
import { tileWidth } from "./merkle.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Stride } from "./entry-walk.js" */
/** @import { Statement } from "./index-statement.js" */
/** @import { Kind, Query, Resemblance } from "./kind.js" */
/** @import { Log } from "./log.js" */
/** @import { Tree } from "./tree.js" */

/** @typedef {Resemblance & {index: number}} Match */

const parallelTiles = 8;

/** More terms than these would cost more pages than they save entries. */
const maxLeadTerms = 8;

/** How many strides past a match to look for a nearer one. */
const stridesPastAMatch = 16;

/** @param {number} index */
const anotherEntry = (index) => new CheckFailed(`The log said that the entry is at index ${index}, but another one is there.`);

/**
 * Checks that the entry at the index that an add was given is the right one. The add has
 * taken effect even if this can't be checked, as when its body is gone already.
 * @param {Log} log
 * @param {Kind} kind the one that it was added as
 * @param {unknown} named
 * @param {(leaf: Bytes) => boolean} matches
 * @param {AbortSignal} signal
 */
export async function confirmAdded(log, kind, named, matches, signal) {
  try {
    const { index, tree, bodies } = await log.covering(named, signal), { leaf, gone, removes } = await entryAt({ tree, kind, bodies }, index);
    if (removes || !gone && !matches(leaf)) throw anotherEntry(index);
    return { index, confirmed: !gone };
  } catch (error) {
    throw error instanceof CheckFailed ? error : new Unanswered(/** @type {Error} */ (error).message);
  }
}

/**
 * Yields the entries before end that have one of some leaf hashes. Hashes can be far smaller than their entries.
 * @type {(tree: Tree, wanted: Bytes[], end: number, signal: AbortSignal) => AsyncGenerator<Stride>}
 */
async function* walkHashes(tree, wanted, end, signal) {
  for (let tiles = Math.ceil(end / tileWidth); tiles > 0; ) {
    signal.throwIfAborted();
    const batch = Array.from({ length: Math.min(parallelTiles, tiles) }, () => --tiles);
    for (const { first, hashes } of await Promise.all(batch.map(async (tile) => ({ first: tile * tileWidth, hashes: await tree.hashes(0, tile) })))) {
      const indexes = hashes.slice(0, end - first).flatMap((hash, i) => (wanted.some((other) => equal(hash, other)) ? first + i : [])).reverse();
      yield { entries: await Promise.all(indexes.map(async (index) => ({ index, keyed: false, leaf: await tree.leaf(index) }))), left: first };
    }
  }
}

/**
 * Returns the nearest match among the newest, or null if there is none at all.
 * @type {(query: Query, strides: AsyncIterable<Stride>, progressed: (left: number) => void) => Promise<Match | null>}
 */
async function nearestMatch(query, strides, progressed) {
  /** @type {Match | null} */
  let nearest = null;
  let past = 0;
  for await (const { entries, left } of strides) {
    for (const { index, leaf, gone, removes } of entries) {
      const resemblance = gone || removes ? null : query.compare(leaf);
      if (resemblance && resemblance.rank < (nearest?.rank ?? Infinity)) nearest = { ...resemblance, index };
      if (nearest?.rank === 0) return nearest;
    }
    if (nearest && past++ === stridesPastAMatch) break;
    progressed(left);
  }
  return nearest;
}

/**
 * Returns null if there is no index that this page can use, as Find can do without one.
 * @type {(log: Log) => Promise<Statement | null>}
 */
async function usableStatement(log) {
  const rules = rulesOf(acceptedOf(log));
  const statement = typeof rules === "string" ? null : await trustedStatement(log, rules).catch((error) => (error instanceof CheckFailed ? Promise.reject(error) : null));
  return statement?.version === rulesVersion ? statement : null;
}

/**
 * @param {Log} log
 * @param {Query} query
 * @param {number} before leaves out the entries from this index on
 * @param {AbortSignal} signal
 * @param {(done: number, size: number, byIndex: boolean) => void} progressed
 * @returns {Promise<{match: Match | null, size: number, indexed: number}>} with no match, indexed counts the entries that only the index ruled out
 */
export async function findEntry(log, query, before, signal, progressed) {
  const named = await query.ask?.(signal) ?? null;
  if (named !== null) {
    const { index, tree } = await log.covering(named, signal), resemblance = query.compare(await tree.leaf(index));
    if (!resemblance) throw anotherEntry(index);
    return { match: { ...resemblance, index }, size: tree.size, indexed: 0 };
  }

  const statement = await usableStatement(log), accepted = await checkpointOver(log, statement, signal), { tree } = accepted, { size } = tree;
  const range = { start: keptFrom(await expiryOver(accepted, statement)), end: Math.min(before, size) }, lead = statement && await query.lead(statement.listed);
  try {
    if (statement && lead) {
      const strides = walkEntries(accepted, range, statement, lead.terms.slice(0, maxLeadTerms), signal);
      const match = await nearestMatch(query, strides, (left) => progressed(size - left, size, true));
      if (match || lead.sure) return { match, size, indexed: statement.size };
      range.end = Math.min(range.end, statement.size);
    }
  } catch (error) {
    if (!(error instanceof SegmentLost)) throw error;
  }
  const strides = query.hashes ? walkHashes(tree, query.hashes, range.end, signal) : walkEntries(accepted, range, null, [], signal);
  return { match: await nearestMatch(query, strides, (left) => progressed(size - left, size, false)), size, indexed: 0 };
}
