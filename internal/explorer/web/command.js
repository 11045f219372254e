// The kiln command that asks a search's question.
import { utf8 } from "./bytes.js";
import { unseenRuns } from "./format.js";
import { isExact } from "./pattern.js";
import { readBase } from "./place.js";
import { boundText, isTimed } from "./question.js";
/** @import { Findings, TermSearch } from "./term-search.js" */

/** What can't be copied from the page as it is, or what a terminal would take for a key. */
const uncopyable = new RegExp(`${unseenRuns.source.slice(1, -1)}|[^\\S ]+`, "gu");

/** @param {string} run */
const printedByShell = (run) => `"$(printf '${Array.from(utf8(run), (byte) => "\\" + byte.toString(8).padStart(3, "0")).join("")}')"`;

/**
 * Quotes a word for a POSIX shell.
 * @param {string} word
 */
const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`).replace(uncopyable, (run) => `'${printedByShell(run)}'`)}'`);

/**
 * Says why kiln export would refuse a question, or returns "".
 * @type {(search: TermSearch, findings: Findings) => string}
 */
function whyNoExport({ question }, { conditions, statement, indexed, accepted }) {
  if (conditions.some(({ value }) => !isExact(value))) return "An export takes no pattern.";
  if (isTimed(question) && !accepted.kind.attribution) return "This kind of log doesn't keep its entries in order of time, so no export can prove a range of time.";
  if (conditions.some(({ field }) => !statement || !indexed.has(field))) return "An export needs an index that answers every term.";
  return "";
}

/**
 * Returns the export of a question, or else its search and why.
 * @type {(search: TermSearch, findings: Findings) => {line: string, noExport: string}}
 */
export function commandFor(search, findings) {
  const { terms, since, until } = search.question, noExport = whyNoExport(search, findings);
  const flags = Object.entries({ since, until }).flatMap(([name, time]) => (time === null ? [] : ["--" + name, boundText(time)]));
  if (noExport) flags.push(...search.scan ? ["--scan"] : [], "--csv");
  flags.push("--key", "log.vkey");
  // A field may start with a dash, and must not pass for a flag.
  const rest = terms.some((term) => term.startsWith("-")) ? [...flags, "--", ...terms] : [...terms, ...flags];
  const words = ["kiln", noExport ? "search" : "export", readBase.slice(0, -1), ...rest];
  return { line: `${words.map(shellWord).join(" ")} > matches.${noExport ? "csv" : "export"}`, noExport };
}
