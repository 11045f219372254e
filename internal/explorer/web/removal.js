// Erased and expired entries, and those that removed them, in the words of the kiln command.
/** @import { Gone } from "./bodies.js" */
/** @import { Entry } from "./entries.js" */

/**
 * Returns a word for an entry that is gone, or that removes others, or else "".
 * @param {Entry} entry
 */
export function removalMark({ gone, removes }) {
  if (gone) return gone.removes.retention ? "Expired" : "Erased";
  return !removes ? "" : removes.retention ? "Expiry" : "Erasure";
}

/** @param {Gone} gone */
export function describeGone({ index, removes, time, writer, identity = "", reason = "its reason is gone too" }) {
  if (removes.retention) return `expired at ${time}, after ${removes.retention} (entry ${index})`;
  return `erased at ${time} by ${`${writer} ${identity}`.trim()} (entry ${index}): ${reason}`;
}

/**
 * Returns "" for an entry that has no mark.
 * @type {(entry: Entry, body: string) => string}
 */
export function describeRemoval({ gone, removes }, body) {
  if (gone) return describeGone(gone);
  return !removes ? "" : removes.retention ? `expires the bodies below ${removes.end}, after ${removes.retention}` : `erases ${removes.erases}: ${body}`;
}

/**
 * Returns the keys that kiln prints with --json for an entry that has a mark.
 * @param {Entry} entry
 */
export const removalReport = ({ gone, removes }) => ({
  erased: gone && true,
  expired: gone?.removes.retention ? true : undefined,
  removed_by: gone && {
    index: gone.index, time: gone.time, writer: gone.writer || undefined, identity: gone.identity || undefined,
    reason: gone.reason || undefined, retention: gone.removes.retention,
  },
  erases: removes?.erases,
  expires_below: removes?.retention && removes.end,
});
