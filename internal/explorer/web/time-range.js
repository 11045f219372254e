// Finding a range of time in a log whose times never go back.
import { tileWidth } from "./merkle.js";
/** @import { Range } from "./entry-walk.js" */
/** @import { Accepted } from "./log.js" */
/** @import { Question } from "./question.js" */

/** @param {number} index */
export const outOfOrder = (index) => new Error(`The time of entry ${index} is missing or out of order, so no range of time can be bounded. Run kiln audit.`);

/**
 * Returns the first index of a range whose entry was logged at a time or later, or else the range's end.
 * @type {(accepted: Accepted, range: Range, time: number, signal: AbortSignal) => Promise<number>}
 */
async function bisectTime({ tree, kind }, { start, end }, time, signal) {
  while (start < end) {
    signal.throwIfAborted();
    const tile = Math.floor((start + end - 1) / 2 / tileWidth), leaves = await tree.bundle(tile);
    for (let index = Math.max(start, tile * tileWidth), stop = Math.min(end, (tile + 1) * tileWidth); index < stop; index++) {
      if ((kind.loggedAt?.(leaves[index % tileWidth]) ?? 0) >= time) end = Math.min(end, index);
      else if (index > end) throw outOfOrder(index);
      else start = index + 1;
    }
  }
  return start;
}

/**
 * Returns the entries that a question's range of time leaves to look at. Only in a kind with headers is that fewer than all.
 * @type {(accepted: Accepted, question: Question, signal: AbortSignal) => Promise<Range>}
 */
export async function loggedRange(accepted, { since, until }, signal) {
  const range = { start: 0, end: accepted.tree.size };
  if (!accepted.kind.attribution) return range;
  if (since !== null) range.start = await bisectTime(accepted, range, since, signal);
  if (until !== null) range.end = await bisectTime(accepted, range, until, signal);
  return range;
}
