// The list of entries, newest first. It follows the log until the visitor pages back.
import { CheckFailed } from "./bytes.js";
import { badge, byId, el, notice } from "./dom.js";
import { mapEntries } from "./entries.js";
import { mayHideABody } from "./kind.js";
import { describeRemoval, removalMark } from "./removal.js";
import { selection } from "./selection.js";
/** @import { Entry } from "./entries.js" */
/** @import { Kind } from "./kind.js" */
/** @import { Accepted, Log, Progress } from "./log.js" */

const pageSize = 10;

/** Longer than any row. */
const maxRemovalText = 400;

/** @type {(kind: Kind, entry: Entry) => HTMLElement} */
function rowText(kind, entry) {
  const { leaf } = entry, mark = removalMark(entry), body = kind.summary(leaf);
  const summary = mark ? el("span", "text removal", describeRemoval(entry, body).slice(0, maxRemovalText)) : el("span", "text", body);
  if (!kind.attribution) return summary;
  // A line of its own, so that no body can pass for it. A mark goes before the time, where no writer's name can.
  const event = kind.attribution(leaf), byline = event ? [event.time, event.writer, event.identity].filter(Boolean).join(" · ") : "Not an event";
  return el("span", "event", summary, el("span", "text quiet", ...mark ? [badge("idle", mark), " "] : [], byline));
}

/** @type {(kind: Kind, entry: Entry, top: number) => HTMLElement} */
export function entryRow(kind, entry, top) {
  const { index } = entry, link = el("a", "", el("span", "index", String(index).padStart(String(top).length)), rowText(kind, entry));
  link.href = "#" + index;
  return el("li", "", link);
}

/**
 * Marks the row of the entry that is open.
 * @type {(list: HTMLElement, index: number) => void}
 */
export const markRow = (list, index) => list.querySelectorAll("a").forEach((a) => (a.ariaCurrent = String(a.hash === "#" + index)));

/**
 * @param {Accepted} accepted
 * @param {number} top the first index to list
 */
function entryRows(accepted, top) {
  const { kind } = accepted, indexes = Array.from({ length: Math.min(pageSize, top + 1) }, (_, i) => top - i);
  return mapEntries(accepted, indexes, (entry) => ({ row: entryRow(kind, entry, top), bare: mayHideABody(kind, entry.leaf) }));
}

/**
 * @param {Log} log
 * @returns {(index: number) => void} marks the entry that is open
 */
export function mountList(log) {
  const list = byId("entries"), field = byId("go-index", HTMLInputElement);
  /** The first index listed, or null to follow the log. @type {number | null} */
  let held = null;
  /** @type {{held: number | null, top: number, news: number} | null} */
  let loading = null;
  let drawnTop = NaN, drawnNews = 0;
  let open = -1;

  const size = () => log.accepted?.tree.size ?? 0;
  const top = () => held ?? size() - 1;
  const mark = () => markRow(list, open);

  async function draw() {
    const { accepted } = log, tree = accepted?.tree;
    byId("list").hidden = !tree;
    if (!accepted || !tree) {
      [loading, drawnTop] = [null, NaN];
      return list.replaceChildren();
    }
    byId("list-title").textContent = held === null ? "Latest entries" : "Entries";
    byId("pages").hidden = tree.size <= pageSize;
    // A disabled button would drop the keyboard's focus.
    byId("latest").ariaDisabled = byId("newer").ariaDisabled = String(held === null);
    byId("older").ariaDisabled = String(top() < pageSize);
    // If news could cut a load short, a busy log would never show on a slow link.
    if (loading?.held === held || !loading && drawnTop === top() && drawnNews === accepted.bodies.news) return;

    const mine = (loading = { held, top: top(), news: accepted.bodies.news });
    let rows, progress = /** @type {Progress} */ ("checked"), again = false;
    try {
      const read = await entryRows(accepted, mine.top);
      if (read.some(({ bare }) => bare)) progress = "bare";
      rows = read.length > 0 ? read.map(({ row }) => row) : [el("li", "quiet", "The log is empty.")];
    } catch (error) {
      rows = [el("li", "", notice("bad", log.report(error)))];
      progress = "unread";
      again = !(error instanceof CheckFailed);
    }
    if (loading !== mine) return;
    loading = null;
    [drawnTop, drawnNews] = [again ? NaN : mine.top, mine.news];
    const focused = list.querySelector("a:focus")?.getAttribute("href");
    list.replaceChildren(...rows);
    mark();
    const links = [...list.querySelectorAll("a")];
    if (focused) (links.find((a) => a.hash === focused) ?? links.at(-1))?.focus({ preventScroll: true });
    log.recordShown("list", progress);
  }

  /** @param {number} index */
  function turnTo(index) {
    held = index >= size() - 1 ? null : index;
    draw();
  }

  byId("latest").onclick = () => turnTo(Infinity);
  byId("newer").onclick = () => turnTo(top() + pageSize);
  byId("older").onclick = () => top() >= pageSize && turnTo(top() - pageSize);
  field.oninput = () => field.setCustomValidity("");
  byId("go").onsubmit = (event) => {
    event.preventDefault();
    const digits = field.value.replace(/[\s,#]/g, "");
    if (/^\d{1,15}$/.test(digits)) return selection.open(Number(digits), "visitor");
    field.setCustomValidity("An index is a whole number, from 0.");
    field.reportValidity();
  };
  list.onkeydown = (event) => {
    const links = [...list.querySelectorAll("a")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    links[links.findIndex((a) => a === event.target) + step]?.focus();
  };
  log.addEventListener("change", draw);

  return (index) => {
    open = index;
    mark();
    // The page stays full, or what is below the list would move as it is read.
    if (selection.current.is === "index" && index < size() && (index > top() || index <= top() - pageSize)) turnTo(Math.max(index + pageSize / 2, pageSize) - 1);
  };
}
