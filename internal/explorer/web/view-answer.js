// What a search has found, in words. Only an answer that can lack nothing may say "no match".
import { conditionText } from "./condition.js";
import { el, linkToEntry, notice } from "./dom.js";
import { counted, grouped } from "./format.js";
import { periodText, quoteTerm } from "./question.js";
import { describeGone } from "./removal.js";
import { maxMatchBytes, maxMatches } from "./term-search.js";
/** @import { Findings, TermSearch } from "./term-search.js" */

/** @param {number} n */
export const entriesCounted = (n) => counted(n, "entry", "entries");

/** @param {number} n */
const matchesCounted = (n) => counted(n, "match", "matches");

/** @param {Findings} findings */
const ranToItsEnd = ({ left, range }) => left === range.start;

/** @type {(search: TermSearch, findings: Findings) => string} */
export function howFar({ question }, { range, left, matches, accepted }) {
  const period = periodText(question), narrowed = period && accepted.kind.attribution;
  return `${matchesCounted(matches.length)}${period && !narrowed ? " " + period : ""} so far, ` +
    `in the newest ${grouped(range.end - left)} of ${entriesCounted(range.end - range.start)}${narrowed ? " " + period : ""}.`;
}

/**
 * Says why a match may be missing, or returns "".
 * @type {(search: TermSearch, findings: Findings) => string}
 */
export function shortfallOf(search, findings) {
  return [
    ranToItsEnd(findings) ? "" : `The search stopped with ${howFar(search, findings)}`,
    findings.undecided > 0 ? `${entriesCounted(findings.undecided)} can't be read for the question, and may match.` : "",
    ...findings.conditions.map(({ short }) => short),
  ].filter(Boolean).join(" ");
}

/** @type {(search: TermSearch, findings: Findings) => HTMLElement} */
function finalNotice(search, findings) {
  const { accepted: { tree, trusted }, conditions, matches, undecided } = findings, doubtful = shortfallOf(search, findings) !== "";
  const found = matches.length > 0 ? matchesCounted(matches.length) : doubtful ? "No certain match" : "No match";
  const terms = conditions.length > 0 ? [" for ", el("code", "text terms", conditions.map(conditionText).map(quoteTerm).join(" "))] : [];
  const period = periodText(search.question), short = conditions.flatMap((condition) => condition.short ?? []).join(" ");
  const but = undecided > 0 ? `, but for ${counted(undecided, "undecided entry", "undecided entries")}` : "";
  return notice(!trusted || doubtful ? "warn" : matches.length > 0 ? "good" : "idle",
    el("strong", "", found), ...terms, period && ` among entries ${period}`, ". ",
    ...short ? [el("strong", "", "Not complete"), ": ", short] : [`Complete up to size ${grouped(tree.size)}${but}.`]);
}

/** @type {(search: TermSearch, findings: Findings, further: HTMLElement | null) => HTMLElement} */
function stoppedNotice(search, findings, further) {
  const limit = ` This page holds at most ${matchesCounted(maxMatches)}, or ${maxMatchBytes >> 20} MiB of them. Narrow the question, or run the command below.`;
  return notice("warn", el("strong", "", "Not complete"), ": ", howFar(search, findings), findings.full ? limit : further ?? "");
}

/** @param {Findings} findings */
function undecidedNotice({ undecided, newestUndecided }) {
  const links = newestUndecided.flatMap((index, i) => [i > 0 ? ", " : "", linkToEntry(index, String(index))]);
  const more = undecided - newestUndecided.length;
  return notice("warn", `${entriesCounted(undecided)} can't be read for the question, and may match: `, ...links, more > 0 ? `, and ${grouped(more)} older.` : ".");
}

/**
 * Says what is gone from a trail. That doesn't make an answer incomplete.
 * @param {Findings} findings
 */
function goneNotices(findings) {
  const { erased, expiry } = findings, count = ranToItsEnd(findings) ? entriesCounted(erased) : `At least ${entriesCounted(erased)}`;
  return [
    ...erased > 0 ? [notice("idle", `${count} in that range ${erased === 1 ? "was erased, and its" : "were erased, and their"} terms are gone too.`)] : [],
    ...expiry ? [notice("idle", "Bodies are kept from ", linkToEntry(expiry.removes.end), `. Those before it ${describeGone(expiry)}.`)] : [],
  ];
}

/**
 * Describes a search that is not running.
 * @param {TermSearch} search
 * @param {HTMLElement | null} further offers to go on, unless a failure does
 */
export function describeSearch(search, further) {
  const { findings } = search;
  if (!findings) return further ? [notice("warn", "Stopped, with nothing searched.", further)] : [];
  const { conditions, indexed, range, accepted } = findings, caveats = new Set(conditions.flatMap(({ field }) => indexed.field(field).caveat ?? []));
  // Only a later entry closes a range of time, and only where times never go back.
  if (search.question.until !== null && range.end === accepted.tree.size) caveats.add("Entries that the log adds later may still fall in this range of time.");
  return [
    ranToItsEnd(findings) ? finalNotice(search, findings) : stoppedNotice(search, findings, further),
    ...findings.undecided > 0 ? [undecidedNotice(findings)] : [],
    ...goneNotices(findings),
    ...[...caveats].map((caveat) => notice("idle", caveat)),
  ];
}
