// One checkpoint's tree. Every hash and entry that it hands out has been
// checked against the root, unless the browser can't verify at all.
import { CheckFailed, canVerify, equal, readItems } from "./bytes.js";
import { kind } from "./kind.js";
import { remember } from "./memo.js";
import { climb, inclusionProof, leafHash, perfectRoot, subtreeHash, tileWidth } from "./merkle.js";
import { fetchTile, withFreshRetry } from "./tiles.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Checkpoint } from "./note.js" */

const keptTiles = 512, keptBundles = 4;

/** @param {Bytes} tile */
const splitHashes = (tile) => readItems(tile, (reader) => reader.take(32));

export class Tree {
  /** The partial tile of each level. @type {Bytes[][]} */
  #edge = [];
  /** @type {Map<string, Promise<Bytes[]>>} */
  #tiles = new Map();
  /** @type {Map<string, Promise<Bytes[]>>} */
  #bundles = new Map();

  /** @private @param {Checkpoint} checkpoint */
  constructor(checkpoint) {
    this.size = checkpoint.size;
    this.root = checkpoint.root;
  }

  /**
   * Fetches the partial tiles, which together must hash to the root. Every
   * other tile is then checked against the one above it.
   * @param {Checkpoint} checkpoint
   */
  static async open(checkpoint) {
    const tree = new Tree(checkpoint);
    if (!canVerify) return tree;
    return withFreshRetry(async (cache) => {
      const counts = [];
      for (let n = tree.size; n > 0; n = Math.floor(n / tileWidth)) counts.push(n);
      const edge = await Promise.all(counts.map((n, level) =>
        n % tileWidth ? fetchTile(level, Math.floor(n / tileWidth), n % tileWidth, splitHashes, cache) : null));
      tree.#edge = edge.map((tile) => tile?.items ?? []);
      if (!equal(await subtreeHash(0, tree.size, tree.hashes), tree.root)) {
        const paths = edge.flatMap((tile) => tile?.path ?? []).join(" and ") || "an empty tree";
        throw new CheckFailed(`The checkpoint's root is not the hash of ${paths}.`, [checkpoint.note]);
      }
      return tree;
    });
  }

  /** @type {(level: number, index: number) => number} */
  #width = (level, index) => Math.min(tileWidth, Math.floor(this.size / tileWidth ** level) - index * tileWidth);

  /** @type {(level: number, index: number) => Promise<Bytes[]>} */
  hashes = async (level, index) => {
    if (this.#width(level, index) < tileWidth) return this.#edge[level];
    return remember(this.#tiles, keptTiles, `${level}/${index}`, () => withFreshRetry(async (cache) => {
      const [{ path, items }, above] = await Promise.all([
        fetchTile(level, index, tileWidth, splitHashes, cache), this.hashes(level + 1, Math.floor(index / tileWidth))]);
      if (!equal(await perfectRoot(items), above[index % tileWidth])) {
        throw new CheckFailed(`The hashes in ${path} don't lead to the checkpoint's root.`);
      }
      return items;
    }));
  };

  /**
   * Returns the leaves of a bundle: the bytes that the tree hashes.
   * @param {number} index
   */
  bundle(index) {
    return remember(this.#bundles, keptBundles, String(index), () => withFreshRetry(async (cache) => {
      const { path, items } = await fetchTile(kind.bundleDir, index, this.#width(0, index), kind.split, cache);
      if (!canVerify) return items;
      const [want, got] = await Promise.all([this.hashes(0, index), Promise.all(items.map(leafHash))]);
      const bad = got.findIndex((hash, i) => !equal(hash, want[i]));
      if (bad >= 0) throw new CheckFailed(`Entry ${index * tileWidth + bad} in ${path} is not the entry that the tree holds.`);
      return items;
    }));
  }

  /** @param {number} index */
  async leaf(index) {
    return (await this.bundle(Math.floor(index / tileWidth)))[index % tileWidth];
  }

  /**
   * Returns an entry's inclusion proof, and the hashes that it leads through.
   * @param {number} index
   */
  async prove(index) {
    const [leaf, proof] = await Promise.all([this.leaf(index), inclusionProof(index, this.size, this.hashes)]);
    const nodes = await climb(leaf, index, proof);
    if (!equal(nodes[proof.length], this.root)) throw new CheckFailed(`The proof for entry ${index} doesn't lead to the checkpoint's root.`);
    return { proof, nodes };
  }

  /**
   * Reports whether this tree starts with another, which is no larger.
   * @param {{size: number, root: Bytes}} earlier
   */
  async contains(earlier) {
    return equal(await subtreeHash(0, earlier.size, this.hashes), earlier.root);
  }
}
