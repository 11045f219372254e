// What Find has come to, in words.
import { button, el, notice, singleClick } from "./dom.js";
import { findEntry } from "./find.js";
import { counted, grouped } from "./format.js";
/** @import { Query } from "./kind.js" */
/** @import { Log } from "./log.js" */
/** @import { Work } from "./view-compose.js" */

/**
 * Returns the work of finding the newest match before an index. start runs the search for an earlier one.
 * @type {(log: Log, query: Query, before: number, start: (work: Work) => void) => Work}
 */
export const findOutcome = (log, query, before, start) => async (signal, progress) => {
  const { match, size, indexed } = await findEntry(log, query, before, signal, (done, total, byIndex) => {
    progress.textContent = `Searching ${byIndex ? "by the index" : "entry by entry"}: not in the newest ${grouped(done)} of ${grouped(total)} so far…`;
  });
  const caveat = query.caveat ? el("span", "advice quiet small", query.caveat) : "";
  if (match) {
    const earlier = query.several && match.index > 0 ? button("Find an earlier one", singleClick(() => start(findOutcome(log, query, match.index, start)))) : "";
    return { words: "Found: ", match, after: [earlier, caveat] };
  }
  const word = indexed > 0 ? ` For the first ${counted(indexed, "entry", "entries")}, that is the word of the log's signed index.` : "";
  const gaps = log.mayHideBodies ? " This may be a trail, whose bodies were not read." : log.accepted?.kind.removable ? " A body that was erased or has expired can't be found." : "";
  if (before < Infinity) return notice("idle", `There is none before entry ${before}.${word}`, caveat);
  return notice("warn", `Not found in the whole log of ${counted(size, "entry", "entries")}.${word}${gaps}`, caveat);
};
