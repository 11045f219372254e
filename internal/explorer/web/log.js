// The log as this page knows it: the newest checkpoint that passed every check.
import { fetchSealedSize, fetchStatus } from "./api.js";
import { Bodies } from "./bodies.js";
import { CheckFailed, canVerify, orElse } from "./bytes.js";
import { sleep } from "./http.js";
import { kind, kindToShow } from "./kind.js";
import { parseCheckpoint } from "./note.js";
import { savedPin } from "./pin.js";
import { fetchFile } from "./tiles.js";
import { Tree } from "./tree.js";
import { listSigners, signedKind, trustedSigner } from "./trust.js";
/** @import { Status } from "./api.js" */
/** @import { Kind } from "./kind.js" */
/** @import { Checkpoint } from "./note.js" */
/** @import { Signer } from "./trust.js" */

/** @typedef {{checkpoint: Checkpoint, tree: Tree, trusted: Signer | null, kind: Kind, bodies: Bodies}} Accepted */

/** How long a cache may serve a checkpoint that has been superseded. */
const cacheGrace = 20_000;

/** The checkpoint comes from the CDN, but each status costs a function call. */
export const checkpointPause = 2_000, statusPause = 60_000;

/** The least time between two requests for the status that the tree's growth sets off. */
const earlyStatusPause = 10_000;

/** How long past its pause an answer may be, before the last one no longer counts. */
const lateness = 8_000;

/**
 * Entries are "bare" if one has a trail's form, and isn't read as one.
 * @typedef {"pending" | "checked" | "bare" | "unread"} Progress
 */

/** @returns {{list: Progress, entry: Progress}} */
const nothingShown = () => ({ list: "pending", entry: "pending" });

/** A Log sends "change" after each look at the server. */
export class Log extends EventTarget {
  pin = savedPin();
  /** Null before the first checkpoint, and after a rejected one. @type {Accepted | null} */
  accepted = null;
  /** Of the accepted checkpoint, or else of the rejected one. @type {Signer[]} */
  signers = [];
  /** Why the last look learned nothing, or "". */
  trouble = "";
  /** How the last reading of entries went, for each view that shows some. */
  shown = nothingShown();

  /** The newest accepted, which a change of pin doesn't forget. @type {Accepted | null} */
  #newest = null;
  /** Why the trusted keys reject the checkpoint. A change of pin clears it. @type {CheckFailed | null} */
  #distrust = null;
  /** The first other check that failed. Nothing clears it. @type {CheckFailed | null} */
  #damage = null;
  /** Set once a checkpoint has failed a check. The page then stops following the log. */
  #rejected = false;
  #behindSince = 0;
  /** When the read side last gave a checkpoint that passed. */
  #heardAt = 0;
  /** @type {{value: Status | null, at: number}} */
  #status = { value: null, at: 0 };
  /** Counts the requests for the status, so that only the last one is heard. */
  #statusRequests = 0;
  #earlyStatusAt = 0;
  /** @type {number | null} */
  #sealedSize = null;
  #turn = Promise.resolve();
  #bodies = new Bodies((index, patience) => this.#treeHolding(index, patience));

  get failure() {
    return this.#distrust ?? this.#damage;
  }

  /** Whether this may be a trail that no trusted key calls one, so that its bodies go unchecked. */
  get mayHideBodies() {
    return Boolean(kind.removable && this.accepted && !this.accepted.kind.attribution) || Object.values(this.shown).includes("bare");
  }

  /** Whether the read side has let a checkpoint fall overdue. */
  get silent() {
    return Date.now() - this.#heardAt > checkpointPause + lateness;
  }

  /** The write side's status, or null if it has given none lately. */
  get status() {
    return Date.now() - this.#status.at > statusPause + lateness ? null : this.#status.value;
  }

  /** Whether the log says that it signs nothing more here. A tree that has passed a seal's size has moved on. */
  get sealed() {
    return this.status?.sealed || this.#sealedSize !== null && this.#sealedSize >= (this.accepted?.tree.size ?? 0);
  }

  /** Fetches and checks the checkpoint. Calls take turns, and never throw. */
  refresh() {
    return (this.#turn = this.#turn.then(async () => {
      if (this.#rejected) return;
      const pin = this.pin, look = { signers: /** @type {Signer[]} */ ([]), distrusted: false };
      const result = await this.#examine(pin, look).catch((/** @type {Error} */ error) => error);
      // What was judged under another pin is void. The change of pin looks again.
      if (pin !== this.pin) return;
      const sizeBefore = this.#newest?.tree.size ?? (this.trouble ? -1 : Infinity);
      this.trouble = "";
      if (result instanceof CheckFailed) {
        this.#forget(look.signers);
        this.#rejected = true;
        if (look.distrusted) this.#distrust = result;
        else this.#damage = result;
      } else if (result instanceof Error) {
        this.trouble = result.message;
      } else {
        this.#heardAt = Date.now();
        if (result && this.accepted && result.kind !== this.accepted.kind) {
          // The views drop what they read as the other kind.
          this.#forget([]);
          this.#changed();
        }
        if (result) [this.accepted, this.#newest, this.signers] = [result, result, look.signers];
        if (result && result.tree.size > sizeBefore) this.#doubtStatus();
        if (result?.kind.removable) this.#followRemovals(result.tree);
      }
      this.#changed();
    }));
  }

  /**
   * Returns the server's checkpoint if it passes every check, or null if it brings no news.
   * @param {string} pin
   * @param {{signers: Signer[], distrusted: boolean}} look takes what was learned on the way
   * @returns {Promise<Accepted | null>}
   */
  async #examine(pin, look) {
    const { status, headers, body } = await fetchFile("checkpoint", "no-cache");
    if (status === 404) throw new Error("The log has published no checkpoint yet.");
    if (status !== 200) throw new Error(`The checkpoint can't be read: the server answered ${status}.`);
    // A proxy's page says nothing about the log. Anything else is served as its checkpoint.
    if (/html|json|xml/.test(headers.get("Content-Type") ?? "") && !orElse(null, () => parseCheckpoint(body))) {
      throw new Error("The checkpoint can't be read: the server sent a page of text in its place.");
    }
    const checkpoint = parseCheckpoint(body);
    const last = this.#newest;
    if (checkpoint.note === this.accepted?.checkpoint.note) {
      this.#behindSince = 0;
      return null;
    }

    look.signers = await listSigners(checkpoint, pin);
    const trusted = trustedSigner(checkpoint, look.signers);
    if (trusted instanceof CheckFailed) {
      look.distrusted = true;
      throw trusted;
    }

    const grew = !last || checkpoint.size > last.tree.size;
    const tree = grew ? await Tree.open(checkpoint) : last.tree;
    if (last && canVerify && !await tree.contains(grew ? last.tree : checkpoint)) {
      throw new CheckFailed(`The log has shown two histories: its checkpoints of size ${last.tree.size} and ${checkpoint.size} contradict each other.`,
        [last.checkpoint.note, checkpoint.note]);
    }
    if (last && checkpoint.size < last.tree.size) {
      this.#behindSince ||= Date.now();
      if (Date.now() - this.#behindSince < cacheGrace) return null;
      throw new Error(`The log is serving a checkpoint of size ${checkpoint.size}, after one of size ${last.tree.size}. A cache is stale, or the log was rolled back.`);
    }
    this.#behindSince = 0;
    return { checkpoint, tree, trusted, kind: kindToShow(signedKind(checkpoint, look.signers)), bodies: this.#bodies };
  }

  /** @param {Tree} tree */
  async #followRemovals(tree) {
    const { news } = this.#bodies;
    await this.#bodies.follow(tree);
    if (this.#bodies.news !== news) this.#changed();
  }

  /**
   * Returns a tree with the entry that a trail's file names, or null if the log is in reach and has none.
   * @type {(index: number, patience?: number) => Promise<Tree | null>}
   */
  async #treeHolding(index, patience) {
    const held = await this.covering(index, new AbortController().signal, patience).catch(() => null);
    if (!held && (!this.accepted || this.trouble)) throw new Error(`A body is said to be removed by entry ${index}, and no checkpoint that holds it can be read.`);
    return held?.tree ?? null;
  }

  /**
   * Forgets the accepted checkpoint, and all that rested on it.
   * @param {Signer[]} signers
   */
  #forget(signers) {
    this.accepted = null;
    this.signers = signers;
    this.shown = nothingShown();
  }

  async refreshStatus() {
    const mine = ++this.#statusRequests, value = await fetchStatus();
    if (mine !== this.#statusRequests) return;
    this.#status = { value, at: Date.now() };
    this.#changed();
  }

  async refreshSeal() {
    this.#sealedSize = await fetchSealedSize() ?? this.#sealedSize;
    this.#changed();
  }

  /** Asks for the status ahead of its poll, as growth may have ended whatever was wrong. A healthy log's costs no call. */
  #doubtStatus() {
    const { status } = this, healthy = status?.state === "active" && !status.problem && status.missingWitnesses.length === 0;
    if (healthy || Date.now() - this.#earlyStatusAt < earlyStatusPause) return;
    this.#earlyStatusAt = Date.now();
    this.refreshStatus();
  }

  /**
   * Judges the log again, trusting only the given keys, or the log's own if there are none.
   * @param {string} pin
   */
  setPin(pin) {
    if (pin !== this.pin) {
      this.pin = pin;
      this.#forget([]);
      this.#distrust = null;
      this.#rejected = false;
      this.#changed();
    }
    return this.refresh();
  }

  /**
   * Records how a view's reading of entries went, and sends "shown".
   * @param {"list" | "entry"} view
   * @param {Progress} progress
   */
  recordShown(view, progress) {
    this.shown[view] = progress;
    this.dispatchEvent(new Event("shown"));
  }

  /**
   * Returns the checkpoint that holds an index that the server named. A cached
   * one may trail its answer.
   * @param {unknown} index
   * @param {AbortSignal} signal
   * @param {number} patience in milliseconds
   */
  async covering(index, signal, patience = cacheGrace) {
    if (typeof index !== "number" || !Number.isSafeInteger(index) || index < 0) throw new Error("The server's answer names no index.");
    for (const deadline = Date.now() + patience; !this.#rejected && Date.now() < deadline; await sleep(250)) {
      signal.throwIfAborted();
      if (index >= (this.accepted?.tree.size ?? 0)) await this.refresh();
      if (this.accepted && index < this.accepted.tree.size) return { ...this.accepted, index };
    }
    throw new Error(`The log named index ${index}, but has served no valid checkpoint that holds it.`);
  }

  /**
   * Raises the alarm if an error is a failed check, and returns its message.
   * @param {unknown} error
   */
  report(error) {
    if (error instanceof CheckFailed && !this.#damage) {
      this.#damage = error;
      this.#changed();
    }
    return error instanceof Error ? error.message : String(error);
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
