// A search's matches as the files that kiln search prints with --csv and --json.
import { base64, byteString, hex } from "./bytes.js";
import { leafHash } from "./merkle.js";
import { goEscape } from "./quote.js";
import { describeRemoval, removalReport } from "./removal.js";
import { Schema } from "./terms.js";
import { takingTurns } from "./turns.js";
/** @import { Entry } from "./entries.js" */
/** @import { Kind } from "./kind.js" */
/** @import { Findings } from "./term-search.js" */

/**
 * @typedef {object} ResultFormat
 * @property {string} label
 * @property {string} extension
 * @property {(kind: Kind) => string} head
 * @property {(kind: Kind, entry: Entry) => Promise<string>} line
 * @property {(kind: Kind, why: string) => string} incomplete returns the last line of a file that may lack matches
 */

const senderFields = ["writer", "identity"];

/**
 * Keeps each cell as text: a spreadsheet would run one that starts as a formula does. In many
 * countries one splits at ";" too.
 * @param {string[]} cells byte strings
 */
const csvRow = (cells) => cells.map((bytes) => {
  const cell = goEscape(bytes).replace(/(^|;)([ "]*[=+@-])/g, "$1'$2");
  return /[",]|^ |^\\\.$/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}).join(",") + "\n";

/**
 * Escapes what JSON would leave unseen, or what some readers take for a line's end.
 * @param {object} value
 */
const jsonLine = (value) => JSON.stringify(value).replace(/[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (unseen) =>
  unseen.replace(/[^]/g, (unit) => "\\u" + unit.charCodeAt(0).toString(16).padStart(4, "0"))) + "\n";

/** @type {ResultFormat[]} */
export const resultFormats = [
  {
    label: "CSV", extension: "csv",
    // Without a BOM, Excel doesn't read a file as UTF-8.
    head: (kind) => "\ufeff" + csvRow(["index", "time", ...senderFields, "entry", ...kind.removable ? ["removal"] : []]),
    async line(kind, entry) {
      const { index, leaf, gone } = entry;
      const found = await new Schema(kind.rules, []).read(leaf), time = kind.loggedAt?.(leaf), { text } = await kind.report(leaf);
      const sender = senderFields.map((field) => [...found.values(field), ...found.gaps(field).length > 0 ? ["(unreadable)"] : []]
        .filter((value, i, all) => value !== all[i - 1]).join("; "));
      if (gone) sender[0] = byteString(kind.attribution?.(leaf)?.writer ?? "");
      // A removal has a column of its own, where no body can pass for one.
      const removal = describeRemoval(entry, text), said = byteString((removal || text).replace(/\n$/, ""));
      return csvRow([String(index), time && new Date(time).toJSON() || "", ...sender, ...removal ? ["", said] : kind.removable ? [said, ""] : [said]]);
    },
    incomplete: (kind, why) => csvRow(["INCOMPLETE", "", "", "", byteString(why), ...kind.removable ? [""] : []]),
  },
  {
    label: "JSON Lines", extension: "jsonl", head: () => "",
    async line(kind, match) {
      const { index, leaf, gone } = match;
      const { entry, text, details } = await kind.report(leaf), { time, writer, identity } = kind.attribution?.(leaf) ?? {};
      return jsonLine({
        index, leaf_hash: hex(await leafHash(kind.hashed?.(leaf) ?? leaf)), entry: entry && !gone ? base64(entry) : undefined, text: describeRemoval(match, text) || text,
        timestamp: kind.loggedAt?.(leaf) || undefined, time, writer: writer || undefined, identity: identity || undefined, ...removalReport(match), ...details,
      });
    },
    incomplete: (_, why) => jsonLine({ incomplete: why }),
  },
];

/**
 * Returns the matches so far, oldest first. If some may be missing, the file's name says so, and so does its
 * last line, which outlasts the name.
 * @type {(format: ResultFormat, findings: Findings, shortfall: string) => Promise<{name: string, data: Blob}>}
 */
export async function resultFile(format, { accepted, matches }, shortfall) {
  const lines = [format.head(accepted.kind)], turn = takingTurns();
  for (const match of matches.toReversed()) {
    lines.push(await format.line(accepted.kind, match));
    await turn();
  }
  if (shortfall) lines.push(format.incomplete(accepted.kind, shortfall));
  return { name: `matches${shortfall && "-incomplete"}.${format.extension}`, data: new Blob(lines) };
}
