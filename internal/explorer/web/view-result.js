// What a visitor can take away from a search: its matches, the command for it, and whose word it rests on.
import { reader } from "./about.js";
import { commandFor } from "./command.js";
import { button, download, el, singleClick } from "./dom.js";
import { grouped } from "./format.js";
import { shortKey } from "./note.js";
import { isTimed } from "./question.js";
import { resultFile, resultFormats } from "./result-file.js";
import { entriesCounted, shortfallOf } from "./view-answer.js";
/** @import { Findings, TermSearch } from "./term-search.js" */

/** @type {(search: TermSearch, findings: Findings) => HTMLElement} */
function downloadButtons(search, findings) {
  const shortfall = shortfallOf(search, findings);
  return el("div", "row", ...resultFormats.map((format) => {
    const save = button(`Download ${shortfall && "incomplete "}${format.label}`, singleClick(async () => {
      if (save.ariaDisabled) return;
      save.ariaDisabled = "true";
      const { name, data } = await resultFile(format, findings, shortfall).finally(() => (save.ariaDisabled = null));
      download(name, data);
    }));
    return save;
  }));
}

/** @type {(search: TermSearch, findings: Findings) => HTMLElement[]} */
function commandParts(search, findings) {
  const { line, noExport } = commandFor(search, findings), code = (/** @type {string} */ text) => el("code", "", text);
  return [
    el("p", "quiet small", noExport ? `${noExport} This command asks the same question` : "A download proves nothing. This command makes a file that anyone can check offline",
      ", with the log's key in ", code("log.vkey"), ...reader ? [" and your token in ", code("KILN_READ_TOKEN")] : [], ".",
      ...reader && !noExport ? [" It proves that no match is missing only with ", code("--reveal-others"), ", which shows something of other entries."] : []),
    Object.assign(el("pre", "contents text", line), { id: "command" }),
  ];
}

/** @type {(search: TermSearch, findings: Findings) => HTMLElement} */
function basis({ log, question }, { accepted: { tree, trusted, kind }, statement, unindexed }) {
  const signer = statement?.signer ?? trusted, tail = tree.size - (statement?.size ?? 0);
  const key = signer ? ["signed by ", el("code", "text", shortKey(signer)), log.pin ? ", the key that you pinned. " : ", a key that came from the log itself. "]
    : ["whose signature is not checked. "];
  const times = isTimed(question) && kind.attribution ? "The range rests on the log's times never going back. " : "";
  if (!statement) return el("p", "quiet small", unindexed, " Your browser reads the entries themselves, against a checkpoint ", ...key, times);
  return el("p", "quiet small", `That none is left out of the first ${entriesCounted(statement.size)} is the word of the log's index, `, ...key,
    tail > 0 ? `Your browser reads the other ${grouped(tail)} itself. ` : "", times,
    "Witnesses don't cover the index, but ", el("code", "", "kiln audit"), " can check it. ",
    button("Save its statement", () => download("search-statement", statement.file), "plain"));
}

/** @type {(search: TermSearch, findings: Findings) => HTMLElement[]} */
export const describeResult = (search, findings) =>
  [...findings.matches.length > 0 ? [downloadButtons(search, findings)] : [], ...commandParts(search, findings), basis(search, findings)];
