// An entry's contents, in each of the views that suit it.
import { button, el, notice } from "./dom.js";
import { counted, grouped, hexDump, indentJSON, readable } from "./format.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Attribution, Kind } from "./kind.js" */

/** Of a longer body only the start is drawn, as each unseen character takes an element. */
const maxDrawnBytes = 1 << 16;

/** @param {[string, string][]} fields */
export const fieldList = (fields) => el("dl", "contents fields", ...fields.flatMap(([name, value]) => [el("dt", "", name), el("dd", "text", value)]));

/** @param {Attribution} attribution */
export function drawAttribution({ time, writer, identity }) {
  /** @type {[string, string][]} */
  const fields = [["Time", time], ["Writer", writer], ["Identity", identity]];
  return [
    Object.assign(fieldList(fields.filter(([, value]) => value)), { id: "attribution" }),
    el("p", "quiet small", writer ? "Who and when are the log's word." : "The time is the log's word. It names no writer."),
  ];
}

/**
 * @param {Kind} kind
 * @param {Bytes} leaf or its body, if it has a header
 */
export async function drawContents(kind, leaf) {
  const fields = await kind.fields(leaf), text = readable(leaf), json = text && indentJSON(text);
  const cut = leaf.length > maxDrawnBytes, drawn = cut ? maxDrawnBytes : undefined;
  /** The first is the default. @type {[string, () => HTMLElement][]} */
  const views = [];
  if (fields) views.push(["Fields", () => fieldList(fields)]);
  if (json) views.push(["JSON", () => el("pre", "contents text json", json.slice(0, drawn))]);
  if (text !== null) views.push(["Text", () => el("pre", "contents text", text.slice(0, drawn))]);
  views.push(["Hex", () => el("pre", "contents hex", hexDump(leaf.subarray(0, drawn), innerWidth < 600 ? 8 : 16))]);

  const frame = el("div", "");
  const buttons = views.map(([label], i) => button(label, () => select(i)));
  /** @param {number} chosen */
  function select(chosen) {
    buttons.forEach((b, i) => (b.ariaPressed = String(i === chosen)));
    // The box scrolls, so the keyboard must be able to reach it.
    frame.replaceChildren(Object.assign(views[chosen][1](), { tabIndex: 0 }));
  }
  select(0);
  const warning = cut ? [notice("idle", `A view shows at most the first ${grouped(maxDrawnBytes)} characters or bytes. Download the entry for all of it.`)] : [];
  return [el("div", "row views", ...buttons, el("span", "push quiet small", counted(leaf.length, "byte"))), frame, ...warning];
}
