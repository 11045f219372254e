// What a trail says of removing bodies: for one entry, and in its status.
import { el, linkToEntry, notice } from "./dom.js";
import { grouped, utcTime } from "./format.js";
import { fieldList } from "./view-contents.js";
/** @import { BodiesStatus } from "./api.js" */
/** @import { Gone } from "./bodies.js" */
/** @import { Removal } from "./trail-leaf.js" */

/** How long an erasure may take before that is a fault. */
const maxUnfinishedSeconds = 600;

/** @param {...HTMLElement} parts */
const removalBox = (...parts) => Object.assign(el("div", "stack", ...parts), { id: "removal" });

/** @param {Gone} gone */
export function drawGone({ index, removes: { retention }, time, writer, identity = "", reason }) {
  /** @type {[string, string][]} */
  const fields = retention ? [["Expired at", time], ["Retention", retention]]
    : [["Erased at", time], ["Erased by", writer], ["Identity", identity], ["Reason", reason ?? ""]];
  return removalBox(
    notice("idle", el("strong", "", retention ? "This entry's body has expired." : "This entry's body was erased."),
      ` Your browser has proved that the ${retention ? "expiry" : "erasure"}, `, linkToEntry(index), ", is in the tree and names it.",
      !retention && reason === undefined ? " Its reason is gone too." : ""),
    fieldList(fields.filter(([, value]) => value)));
}

/** @type {(removes: Removal, hasBody: boolean) => HTMLElement} */
export function drawRemoves({ ranges, end, retention }, hasBody) {
  if (retention) return notice("idle", el("strong", "", "This entry is an expiry."), ` The log wrote it to remove every body below entry ${end}, after a retention of ${retention}.`);
  const links = ranges.flatMap(({ start, end }, i) => [i > 0 ? ", " : "", linkToEntry(start, end - start > 1 ? `${start}-${end - 1}` : String(start))]);
  return notice("idle", el("strong", "", "This entry is an erasure."), end - ranges[0].start > 1 ? " It removes the bodies of entries " : " It removes the body of entry ",
    ...links, hasBody ? ". Its own body is the reason." : ".");
}

/** @param {BodiesStatus} status */
export function keepingText({ hold, retention, keptFrom, expiresBelow, expiresAt, waiting, waitingUntil }) {
  const next = expiresBelow - keptFrom > 1 ? `The bodies of entries ${keptFrom} to ${expiresBelow - 1} expire` : `The body of entry ${keptFrom} expires`;
  return [
    retention ? `The retention is ${retention}.` : "They are kept until they are erased.",
    hold && "A legal hold stops any new erasure or expiry.",
    keptFrom > 0 && `They are kept from entry ${keptFrom}.`,
    expiresAt && expiresBelow > keptFrom && `${next} at ${utcTime(expiresAt)}.`,
    waiting && `Nothing expires before ${utcTime(waitingUntil)}, as ${waiting}.`,
  ].filter(Boolean).join(" ");
}

/** @param {BodiesStatus} status */
export const overdueNotices = ({ unfinishedSeconds }) => (unfinishedSeconds > maxUnfinishedSeconds
  ? [notice("warn", `The log says that an erasure or an expiry has been unfinished for ${grouped(Math.floor(unfinishedSeconds / 60))} minutes, so it may still hold those bodies.`)] : []);
