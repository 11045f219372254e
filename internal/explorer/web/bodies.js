// A trail's bodies. Each is checked against its leaf, and counts as gone only once an erasure
// or an expiry that names it is proved to be in the tree. Any other gap is a failed check.
import { BodyFiles, fetchExpiryIndexes, runsOf } from "./body-files.js";
import { CheckFailed, canVerify, concat, equal, sha256, utf8 } from "./bytes.js";
import { sleep } from "./http.js";
import { remember } from "./memo.js";
import { tileWidth } from "./merkle.js";
import { cutTrailLeaf, namesIndex, readTrailEntry } from "./trail-leaf.js";
/** @import { Run, RunRecords } from "./body-files.js" */
/** @import { Bytes } from "./bytes.js" */
/** @import { Entry } from "./entries.js" */
/** @import { Removal, TrailLeaf } from "./trail-leaf.js" */
/** @import { Tree } from "./tree.js" */

/**
 * An erasure or an expiry that is proved. An erasure's reason and identity are in its own body, which may be gone too.
 * @typedef {{index: number, removes: Removal, time: string, writer: string, identity?: string, reason?: string}} Gone
 */

const commitmentLabel = utf8("kiln-trail-body/v1\n");

/** For how long a missing file is put down to a cache. */
const missingPatience = 3_000;

const parallelRuns = 4, keptRemovals = 256;

/** How many of the newest bundles are read for removals, each time that the tree grows. */
const followedBundles = 2;

/**
 * Returns the first entry that an expiry leaves.
 * @param {Gone | null} expiry
 */
export const keptFrom = (expiry) => expiry?.removes.end ?? 0;

/** @type {(known: Gone | null, other: Gone) => Gone | null} */
export const laterExpiry = (known, other) => (other.removes.retention && other.removes.end > keptFrom(known) ? other : known);

/** @type {(leaf: Bytes) => TrailLeaf | null} */
function wholeTrailLeaf(leaf) {
  const parsed = cutTrailLeaf(leaf);
  return parsed?.length === leaf.length ? parsed : null;
}

/** @type {(leaf: Bytes, index: number) => Gone | null} */
function asRemoval(leaf, index) {
  const { removes, time = "", writer = "" } = wholeTrailLeaf(leaf) ?? {};
  return removes && removes.end <= index ? { index, removes, time, writer } : null;
}

/** Bodies serves all of one page's checkpoints, each of which extends the last. */
export class Bodies {
  /** Rises whenever a body that was read before may have gone. */
  news = 0;

  #treeHolding;
  #files = new BodyFiles();
  /** @type {Map<string, Promise<Gone | null>>} */
  #proved = new Map();
  /** @type {Map<string, Promise<Gone>>} */
  #explained = new Map();
  /** The newest erasures, which count even if the files don't show them yet. @type {Gone[]} */
  #recent = [];
  /** @type {Gone | null} */
  #expiry = null;
  /** @type {Promise<void> | null} */
  #expiryRead = null;
  #followed = { size: 0, done: Promise.resolve() };

  /** @param {(index: number, patience?: number) => Promise<Tree | null>} treeHolding waits for a newer checkpoint, and returns null if the log has no such entry */
  constructor(treeHolding) {
    this.#treeHolding = treeHolding;
  }

  /**
   * Takes in the removals among a tree's new entries. It never throws: what it misses, the files show.
   * @param {Tree} tree
   */
  follow(tree) {
    const { size, done } = this.#followed;
    if (tree.size > size) this.#followed = { size: tree.size, done: done.then(() => this.#scan(tree, size)) };
    return this.#followed.done;
  }

  /** @type {(tree: Tree, from: number) => Promise<void>} */
  async #scan(tree, from) {
    const last = Math.floor((tree.size - 1) / tileWidth), first = from ? Math.max(Math.floor(from / tileWidth), last + 1 - followedBundles) : last;
    let stale = from > 0 && first * tileWidth > from;
    for (let bundle = first; bundle <= last; bundle++) {
      const leaves = await tree.bundle(bundle).catch(() => null);
      stale ||= !leaves;
      leaves?.forEach((leaf, i) => {
        const index = bundle * tileWidth + i, gone = index >= from ? asRemoval(leaf, index) : null;
        if (!gone) return;
        stale = true;
        if (gone.removes.erases) this.#recent = [...this.#recent.slice(1 - keptRemovals), gone];
        this.#expiry = laterExpiry(this.#expiry, gone);
      });
    }
    if (!stale || !from) return;
    this.#files.forget();
    [this.#explained, this.#expiryRead] = [new Map(), null];
    this.news++;
  }

  /**
   * Returns a removal of an entry that is known without its file.
   * @param {number} index
   */
  knownRemoval(index) {
    return index < keptFrom(this.#expiry) ? this.#expiry : this.#recent.find(({ removes }) => namesIndex(removes, index)) ?? null;
  }

  /**
   * Returns the latest expiry that is proved. It reads the file that names one only the first time, unless fresh is set.
   * @type {(tree: Tree, fresh: boolean) => Promise<Gone | null>}
   */
  async expiry(tree, fresh) {
    await this.follow(tree);
    if (fresh) this.#expiryRead = null;
    await (this.#expiryRead ??= this.#readExpiry(tree).catch((error) => {
      this.#expiryRead = null;
      throw error;
    }));
    return this.#expiry;
  }

  /** @param {Tree} tree */
  async #readExpiry(tree) {
    for (const index of await fetchExpiryIndexes()) {
      const gone = await this.#removalAt(tree, index, missingPatience);
      if (gone?.removes.retention) return void (this.#expiry = laterExpiry(this.#expiry, gone));
    }
  }

  /**
   * Returns null if the entry is no erasure or expiry, or is not in the log.
   * @type {(tree: Tree, index: number, patience?: number) => Promise<Gone | null>}
   */
  async #removalAt(tree, index, patience) {
    const holder = index < tree.size ? tree : await this.#treeHolding(index, patience);
    return holder && remember(this.#proved, keptRemovals, String(index), async () => asRemoval(await holder.leaf(index), index));
  }

  /**
   * Gives an erasure its reason. If that is gone too, its own removal is proved, and followed no further.
   * @type {(tree: Tree, gone: Gone) => Promise<Gone>}
   */
  async #explain(tree, gone) {
    const { index } = gone;
    return gone.removes.retention ? gone : remember(this.#explained, keptRemovals, String(index), async () => {
      const holder = index < tree.size ? tree : await this.#treeHolding(index) ?? tree;
      const { value: [entry] = [] } = await this.#settled(holder, await holder.bundle(Math.floor(index / tileWidth)), [index]).next();
      const read = readTrailEntry(entry.leaf);
      return read?.opened ? { ...gone, identity: read.identity, reason: new TextDecoder("utf-8", { ignoreBOM: true }).decode(read.body) } : gone;
    });
  }

  /**
   * Yields some entries of one bundle in the order given, a run at a time, so that few bodies are in memory at once.
   * @param {Tree} tree
   * @param {Bytes[]} leaves all that the tree has of the bundle
   * @param {number[]} indexes rising or falling
   * @returns {AsyncGenerator<Entry[]>}
   */
  async *read(tree, leaves, indexes) {
    for await (const entries of this.#settled(tree, leaves, indexes)) {
      for (const entry of entries) entry.gone &&= await this.#explain(tree, entry.gone);
      yield entries;
    }
  }

  /**
   * Does the same, and reads no reasons.
   * @param {Tree} tree
   * @param {Bytes[]} leaves
   * @param {number[]} indexes
   * @returns {AsyncGenerator<Entry[], undefined>}
   */
  async *#settled(tree, leaves, indexes) {
    const bundle = Math.floor(indexes[0] / tileWidth), parsed = leaves.map(wholeTrailLeaf);
    const runs = runsOf(bundle, parsed.map((leaf) => Date.parse(leaf?.time ?? "") || 0)), readRun = this.#files.of(bundle, runs);
    /** @type {Map<Run, {index: number, leaf: Bytes, says: TrailLeaf}[]>} */
    const wanted = new Map();
    for (const index of indexes) {
      const says = parsed[index % tileWidth], run = runs.find(({ end }) => end > index);
      if (!says || !run) throw new CheckFailed(`Entry ${index} is not a trail's leaf.`);
      if (says.removes && says.removes.end > index) throw new CheckFailed(`Entry ${index} removes entries that don't come before it.`);
      const one = { index, leaf: leaves[index % tileWidth], says };
      if (!wanted.get(run)?.push(one)) wanted.set(run, [one]);
    }
    for (const due = [...wanted]; due.length > 0; ) {
      const batch = await Promise.all(due.splice(0, parallelRuns).map(async ([run, some]) =>
        ({ run, some, file: await this.#awaitRun(tree, () => readRun(run), run, Math.max(...some.map(({ index }) => index))) })));
      for (const { run, some, file } of batch) {
        const entries = [];
        for (const { index, leaf, says } of some) entries.push({ index, removes: says.removes, ...await this.#settle(tree, index, leaf, says, run, file) });
        yield entries;
      }
    }
  }

  /**
   * Returns a run's records, or null if an expiry covers the last index that is wanted.
   * @type {(tree: Tree, read: () => Promise<RunRecords | null>, run: Run, index: number) => Promise<RunRecords | null>}
   */
  async #awaitRun(tree, read, run, index) {
    if (index < keptFrom(await this.expiry(tree, false))) return null;
    for (const deadline = Date.now() + missingPatience; ; await sleep(missingPatience / 4)) {
      const late = Date.now() >= deadline, file = await read();
      // An expiry is named before its files are deleted, so this order misses none.
      if (file || index < keptFrom(await this.expiry(tree, true))) return file;
      if (late) throw new CheckFailed(`The body of entry ${index} is missing from ${run.path}, and no erasure or expiry in the log accounts for that.`);
    }
  }

  /** @type {(tree: Tree, index: number, leaf: Bytes, says: TrailLeaf, run: Run, file: RunRecords | null) => Promise<{leaf: Bytes, gone?: Gone}>} */
  async #settle(tree, index, leaf, says, run, file) {
    if (this.#expiry && index < keptFrom(this.#expiry)) return { leaf, gone: this.#expiry };
    const { path, records } = /** @type {RunRecords} */ (file), record = records[index - run.start];
    if (typeof record === "number") {
      const gone = record > index ? await this.#removalAt(tree, record) : null;
      if (gone && namesIndex(gone.removes, index)) return { leaf, gone };
      throw new CheckFailed(`${path} says that entry ${record} removed the body of entry ${index}, but that is no erasure or expiry of it in the log.`);
    }
    if (canVerify && !equal(await sha256(concat(commitmentLabel, record)), says.commitment)) {
      throw new CheckFailed(`The body of entry ${index} in ${path} is not the one that the log signed for.`);
    }
    const opened = concat(leaf, record), gone = this.knownRemoval(index);
    if (!readTrailEntry(opened)) throw new CheckFailed(`The log signed for a salt or an identity of entry ${index} that breaks the trail's format.`);
    return gone ? { leaf, gone } : { leaf: opened };
  }
}
