// A checkpoint's entries, each with its body, or else with what removed that.
import { tileWidth } from "./merkle.js";
/** @import { Gone } from "./bodies.js" */
/** @import { Bytes } from "./bytes.js" */
/** @import { Accepted } from "./log.js" */
/** @import { Removal } from "./trail-leaf.js" */

/**
 * A checked entry. In a trail its record follows the leaf, unless it is gone, and an erasure or an expiry has removes.
 * @typedef {{index: number, leaf: Bytes, gone?: Gone, removes?: Removal}} Entry
 *
 * @typedef {Pick<Accepted, "tree" | "kind" | "bodies">} EntrySource
 */

/**
 * Yields some entries of one bundle in the order given, a few at a time.
 * @param {EntrySource} source
 * @param {Bytes[]} leaves the bundle's
 * @param {number[]} indexes rising or falling
 * @returns {AsyncIterable<Entry[]> | Iterable<Entry[]>}
 */
export const openEntries = ({ tree, kind, bodies }, leaves, indexes) =>
  (kind.removable ? bodies.read(tree, leaves, indexes) : [indexes.map((index) => ({ index, leaf: leaves[index % tileWidth] }))]);

/**
 * Returns what use makes of each of some entries, whose bodies can then go.
 * @template T
 * @param {EntrySource} source
 * @param {number[]} indexes rising or falling, and of only a few bundles
 * @param {(entry: Entry) => T} use
 */
export async function mapEntries(source, indexes, use) {
  const bundleOf = (/** @type {number} */ index) => Math.floor(index / tileWidth);
  return (await Promise.all([...new Set(indexes.map(bundleOf))].map(async (bundle) => {
    const made = [];
    for await (const entries of openEntries(source, await source.tree.bundle(bundle), indexes.filter((index) => bundleOf(index) === bundle))) made.push(...entries.map(use));
    return made;
  }))).flat();
}

/** @type {(source: EntrySource, index: number) => Promise<Entry>} */
export const entryAt = async (source, index) => (await mapEntries(source, [index], (entry) => entry))[0];
