// Every entry that answers a question, newest first.
import { keptFrom, laterExpiry } from "./bodies.js";
import { CheckFailed } from "./bytes.js";
import { BadQuestion, indexTerms, judgeConditions, parseCondition } from "./condition.js";
import { walkEntries } from "./entry-walk.js";
import { sleep } from "./http.js";
import { SegmentLost, erasedInSegment } from "./index-segment.js";
import { rulesVersion } from "./index-statement.js";
import { checkpointOver, expiryOver, trustedStatement } from "./index-trust.js";
import { mayBeOfAnotherKind } from "./kind.js";
import { isExact } from "./pattern.js";
import { coversTime, isTimed } from "./question.js";
import { Schema, termKey } from "./terms.js";
import { loggedRange, outOfOrder } from "./time-range.js";
/** @import { Gone } from "./bodies.js" */
/** @import { Bytes } from "./bytes.js" */
/** @import { Condition, Verdict } from "./condition.js" */
/** @import { Entry } from "./entries.js" */
/** @import { Range, Stride } from "./entry-walk.js" */
/** @import { Statement } from "./index-statement.js" */
/** @import { Accepted, Log } from "./log.js" */
/** @import { Question } from "./question.js" */
/** @import { Rules, Term } from "./terms.js" */

const maxRestarts = 3;

/** The most that a search holds in memory. It ends, incomplete, at the first match that is over either. */
export const maxMatches = 100_000, maxMatchBytes = 64 << 20;

/** How many undecided entries an answer names. */
const namedUndecided = 50;

/** A NotIndexed means that the index has nothing to say of a field. */
export class NotIndexed extends Error {}

/**
 * How a question is answered.
 * @typedef {object} Plan
 * @property {Condition[]} conditions
 * @property {Statement | null} statement the one that narrows the search
 * @property {string} unindexed why every entry is read, if there are terms and no such statement
 * @property {Term[][]} terms those of each condition that the statement answers
 * @property {Schema} indexed has the statement's fields
 * @property {Schema} schema has the question's too
 * @property {boolean} kindSigned whether a statement gives the log's kind
 */

/**
 * What is known so far. Each entry from left up to the range's end is settled: it is a match,
 * undecided, or neither. So the search is over only once left is the range's start.
 * @typedef {object} Tally
 * @property {Accepted} accepted
 * @property {Range} range
 * @property {number} left
 * @property {Entry[]} matches
 * @property {number} bytes of the matches
 * @property {boolean} full whether there was no room for the next match
 * @property {number} undecided
 * @property {number[]} newestUndecided
 * @property {number} erased the range's erased entries that the index names, or that have been read
 * @property {Gone | null} expiry the latest
 * @property {number} earliest the time of the last entry that was settled, in a range of time
 *
 * @typedef {Plan & Tally} Findings
 */

/** @type {(rules: Rules, question: Question, published: Statement | null, scan: boolean) => Plan} */
function planSearch(rules, question, published, scan) {
  const usable = published?.version === rulesVersion ? published : null, indexed = new Schema(rules, usable?.listed ?? []);
  const conditions = question.terms.map((typed) => parseCondition(indexed, typed));
  const narrowing = conditions.map((condition) => (usable ? indexTerms(indexed, condition) : [])), terms = narrowing.filter((some) => some.length > 0);
  const missing = conditions.find(({ value }) => isExact(value));
  if (usable && terms.length === 0 && missing) {
    throw new NotIndexed(`The field “${missing.field}” isn't indexed, so nothing was searched. Add a term whose field is, or read every entry.`);
  }
  const unindexed = terms.length > 0 || conditions.length === 0 ? ""
    : scan ? "The index is not used."
    : usable ? "The index can't answer a pattern, so add an exact term to narrow it."
    : published ? "The index was built by earlier rules, which miss some matches. A running log builds it again."
    : "This log has no index.";
  const schema = indexed.with(conditions.filter((_, i) => narrowing[i].length === 0).map(({ field }) => field));
  return { conditions, statement: terms.length > 0 ? usable : null, unindexed, terms, indexed, schema, kindSigned: published !== null };
}

/** @type {(findings: Findings, entry: Entry) => Promise<Verdict>} */
async function judgeEntry({ conditions, schema, kindSigned, accepted }, { leaf, gone }) {
  if (gone) return conditions.length > 0 ? "miss" : "match";
  const verdict = conditions.length > 0 ? judgeConditions(await schema.read(leaf), conditions) : "match";
  return verdict === "miss" && !kindSigned && mayBeOfAnotherKind(accepted.kind, leaf) ? "undecided" : verdict;
}

/**
 * Two terms can share a key. Short of that, an entry must have the terms that the index gives it.
 * @type {(findings: Findings, leaf: Bytes, index: number) => Promise<void>}
 */
async function checkKeyed({ indexed, terms, statement }, leaf, index) {
  const found = await indexed.read(leaf);
  for (const some of terms.filter((some) => !some.some(({ field, value }) => found.values(field).includes(value)))) {
    const [wanted, held] = await Promise.all([some, [...found]].map((list) => Promise.all(list.map(termKey))));
    if (wanted.some((key) => held.includes(key))) continue;
    throw new CheckFailed(`The index says that entry ${index} has the term, but the entry that the server sent doesn't.`, statement ? [statement.file] : []);
  }
}

/** @param {Gone} gone */
const removalBytes = ({ removes, reason }) => (removes.erases?.length ?? 0) + (reason?.length ?? 0);

/** A TermSearch that is stopped or fails leaves findings that its next run goes on from. */
export class TermSearch {
  /** Null until there is a checkpoint, and any statement, to go by. @type {Findings | null} */
  findings = null;

  /**
   * @param {Log} log
   * @param {Rules} rules
   * @param {Question} question
   * @param {boolean} scan whether to leave the index unread
   */
  constructor(log, rules, question, scan) {
    this.log = log;
    this.rules = rules;
    this.question = question;
    this.scan = scan;
  }

  /**
   * @param {AbortSignal} signal
   * @param {() => void} progressed
   */
  async run(signal, progressed) {
    for (let restarts = 0; ; restarts++) {
      try {
        const findings = (this.findings ??= await this.#begin(signal)), { accepted, range, left, statement, terms } = findings;
        progressed();
        for await (const stride of walkEntries(accepted, { start: range.start, end: left }, statement, terms, signal)) {
          await this.#settle(findings, stride, signal);
          if (findings.full) break;
          progressed();
        }
        return;
      } catch (error) {
        signal.throwIfAborted();
        if (!(error instanceof SegmentLost) || restarts === maxRestarts) throw error;
        // One answer rests on one statement. A cache may hold the old one a little longer.
        this.findings = null;
        await sleep(restarts * 1000);
      }
    }
  }

  /** @type {(signal: AbortSignal) => Promise<Findings>} */
  async #begin(signal) {
    const { log, rules, question, scan } = this;
    const published = scan || question.terms.length === 0 ? null : await trustedStatement(log, rules);
    const plan = planSearch(rules, question, published, scan), accepted = await checkpointOver(log, published, signal);
    if (isTimed(question) && !accepted.kind.loggedAt) throw new BadQuestion("This log's entries have no times. Search again, with no range of time.");
    const range = await loggedRange(accepted, question, signal), expiry = await expiryOver(accepted, plan.statement);
    // An expired entry has no terms, but still has its time.
    if (plan.conditions.length > 0) range.start = Math.min(Math.max(range.start, keptFrom(expiry)), range.end);
    const erased = (await Promise.all(plan.statement?.cover.map((segment) => erasedInSegment(segment, range, signal)) ?? [])).reduce((sum, n) => sum + n, 0);
    signal.throwIfAborted();
    return { ...plan, accepted, range, left: range.end, matches: [], bytes: 0, full: false, undecided: 0, newestUndecided: [], erased, expiry, earliest: Infinity };
  }

  /** @type {(findings: Findings, stride: Stride, signal: AbortSignal) => Promise<void>} */
  async #settle(findings, { entries, left }, signal) {
    const { question } = this, { kind } = findings.accepted;
    for (const { keyed, ...entry } of entries) {
      const { index, leaf, gone } = entry, time = isTimed(question) ? kind.loggedAt?.(leaf) ?? 0 : 0, inTime = coversTime(question, time);
      if (kind.attribution && (!inTime || time > findings.earliest)) throw outOfOrder(index);
      const verdict = inTime ? await judgeEntry(findings, entry) : "miss";
      if (keyed && !gone && verdict !== "match") await checkKeyed(findings, leaf, index);
      // A run that was stopped must change nothing, as the next may have begun.
      signal.throwIfAborted();
      if (verdict === "match") {
        const bytes = leaf.length + (gone && gone !== findings.matches.at(-1)?.gone ? removalBytes(gone) : 0);
        findings.full = findings.matches.length === maxMatches || findings.bytes + bytes > maxMatchBytes;
        if (findings.full) return;
        // A copy lets the rest of the bundle go.
        findings.matches.push({ ...entry, leaf: leaf.slice() });
        findings.bytes += bytes;
      }
      if (verdict === "undecided" && findings.undecided++ < namedUndecided) findings.newestUndecided.push(index);
      if (gone?.removes.erases) findings.erased++;
      if (gone) findings.expiry = laterExpiry(findings.expiry, gone);
      findings.left = index;
      findings.earliest = time;
    }
    findings.left = left;
  }
}
