// The index that a search or a Find may go by: signed by a trusted key, and of the checkpoint's tree.
import { about } from "./about.js";
import { keptFrom } from "./bodies.js";
import { CheckFailed, canVerify } from "./bytes.js";
import { sleep } from "./http.js";
import { fetchStatement, openStatement } from "./index-statement.js";
import { kind } from "./kind.js";
import { Schema } from "./terms.js";
import { ownSigners } from "./trust.js";
/** @import { Gone } from "./bodies.js" */
/** @import { Statement } from "./index-statement.js" */
/** @import { Accepted, Log } from "./log.js" */
/** @import { Rules } from "./terms.js" */

/** A cache may serve the file that names the expiry a little longer than the statement. */
const expiryTries = 4, expiryPause = 750;

/**
 * Returns the rules for a checkpoint's entries, or why there are none.
 * @type {(accepted: Accepted) => Rules | string}
 */
export function rulesOf({ kind: { rules, attribution } }) {
  if (!canVerify) return "This page can't check an answer without HTTPS. Use kiln search.";
  if (attribution || rules.kind === about.kind) return rules;
  // Read as plain bytes, an entry with a header would show none of its terms.
  return kind.attribution ? `No trusted key has signed that this log is of kind ${about.kind}, so its entries can't be searched.`
    : "This page can't search this kind of log. Use kiln search.";
}

/** @param {Log} log */
export function acceptedOf({ accepted }) {
  if (!accepted) throw new Error("There is no valid checkpoint to search.");
  return accepted;
}

/**
 * Returns the published statement, signed by a trusted key, or null if there is none.
 * @type {(log: Log, rules: Rules) => Promise<Statement | null>}
 */
export async function trustedStatement(log, rules) {
  const file = await fetchStatement(), { checkpoint } = acceptedOf(log);
  if (!file) return null;
  const statement = await openStatement(file, { origin: checkpoint.origin, kind: rules.kind, keys: ownSigners(checkpoint, log.signers).flatMap(({ key }) => key ?? []) });
  const barred = statement.listed.find((name) => !new Schema(rules, []).mayList(name));
  if (barred) throw new CheckFailed(`The index's statement lists the field “${barred}”, which no log of its kind can.`, [statement.file]);
  return statement;
}

/**
 * Returns the newest checkpoint, which must extend a statement's tree if there is one.
 * @type {(log: Log, statement: Statement | null, signal: AbortSignal) => Promise<Accepted>}
 */
export async function checkpointOver(log, statement, signal) {
  await log.refresh();
  if (statement?.size) {
    // An index may leave out terms for an erasure that is past its own size.
    const last = statement.cover.reduce((most, { after }) => Math.max(most, after), statement.size - 1);
    await log.covering(last, signal).catch(() => {
      throw new Error(`The index is for ${last + 1} entries, but the log has served no valid checkpoint that large.`);
    });
  }
  const accepted = acceptedOf(log), { tree, checkpoint } = accepted;
  if (statement && !await tree.contains(statement)) {
    throw new CheckFailed(`The log has shown two histories: its index of size ${statement.size} and its checkpoint of size ${tree.size} contradict each other.`,
      [checkpoint.note, statement.file]);
  }
  return accepted;
}

/**
 * Returns a trail's latest expiry, which must account for all that a statement leaves out as expired.
 * @type {(accepted: Accepted, statement: Statement | null) => Promise<Gone | null>}
 */
export async function expiryOver({ tree, kind, bodies }, statement) {
  const expired = statement?.cover.reduce((n, segment) => n + segment.expired, 0) ?? 0;
  for (let tries = 1; ; tries++) {
    const expiry = kind.removable ? await bodies.expiry(tree, true) : null;
    if (expired <= keptFrom(expiry)) return expiry;
    if (tries === expiryTries) throw new CheckFailed(`The index leaves out every entry below ${expired} as expired, and no expiry in the log accounts for that.`);
    await sleep(expiryPause);
  }
}
