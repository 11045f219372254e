// One entry, with its proof. It stays as it was proved while the log grows, unless its body is removed.
import { CheckFailed, asText, base64, canVerify, concat } from "./bytes.js";
import { badge, button, byId, download, el, notice } from "./dom.js";
import { entryAt } from "./entries.js";
import { counted } from "./format.js";
import { digestLine } from "./kind-bytes.js";
import { mayHideABody } from "./kind.js";
import { removalMark } from "./removal.js";
import { selection } from "./selection.js";
import { drawAttribution, drawContents } from "./view-contents.js";
import { drawPath } from "./view-path.js";
import { drawGone, drawRemoves } from "./view-removal.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Entry } from "./entries.js" */
/** @import { Accepted, Log, Progress } from "./log.js" */
/** @import { Sibling } from "./merkle.js" */
/** @import { Selected } from "./selection.js" */

/**
 * Returns a c2sp.org/tlog-proof. Its extra line holds what it takes to get from a
 * file to the leaf: any header, and an entry that is the file's digest.
 * @type {(header: Bytes | undefined, entry: Bytes, index: number, proof: Sibling[], note: string) => string}
 */
function proofFile(header, entry, index, proof, note) {
  const carried = concat(header ?? [], digestLine.test(asText(entry) ?? "") ? entry : []);
  const extra = carried.length > 0 ? [`extra ${base64(carried)}`] : [];
  return ["c2sp.org/tlog-proof@v1", ...extra, `index ${index}`, ...proof.map(({ hash }) => base64(hash)), "", note].join("\n");
}

/**
 * @param {Accepted} accepted
 * @param {Entry} checked
 * @returns {Promise<[verdict: Node, ...body: Node[]]>}
 */
async function provenEntry({ tree, checkpoint, trusted, kind }, checked) {
  const { index, leaf, gone, removes } = checked, bare = mayHideABody(kind, leaf);
  const event = kind.attribution?.(leaf), entry = event?.body ?? leaf;
  /** @type {HTMLElement[]} */
  const contents = gone ? [drawGone(gone)] : removes?.retention ? [] : await drawContents(kind, entry);
  if (removes) contents.unshift(drawRemoves(removes, !gone));
  if (event) contents.unshift(...drawAttribution(event));
  else if (kind.attribution) contents.unshift(notice("warn", "This entry lacks the header that every event must have, so it shows as plain bytes."));
  if (bare) contents.unshift(notice("warn", "This has the form of a trail's leaf, but no trusted key has signed that the log is a trail. If it is one, this entry has a body that is not shown."));
  const name = `entry-${index}`;
  const saveEntry = button("Download entry", () => download(name, entry));
  if (!canVerify) return [badge("warn", "Not verified"), ...contents, el("div", "row", saveEntry)];

  const path = await tree.prove(index);
  const saveProof = button("Download proof", () => download(name + ".tlog-proof", proofFile(event?.header, entry, index, path.proof, checkpoint.note)), "primary");
  return [
    !trusted ? badge("warn", "In the tree, signature not checked") : bare ? badge("warn", "In the tree, kind not signed")
      : gone ? badge("idle", removalMark(checked) + ", with proof") : badge("good", "Inclusion verified"),
    ...contents,
    // A proof is checked against a body, and holds its salt.
    ...gone ? [] : [el("div", "row", saveProof, saveEntry)],
    el("div", "", el("h3", "", "Path to the root"), el("p", "quiet small",
      `Your browser hashed the ${kind.removable ? "entry's leaf" : "entry"} with ${counted(path.proof.length, "sibling")}, and reached the root of the tree of ${counted(tree.size, "entry", "entries")}.`)),
    drawPath(index, path, trusted !== null),
  ];
}

/**
 * Says why the card has no entry to show.
 * @type {(selected: Selected, size: number) => [verdict: Node, ...body: Node[]]}
 */
function noEntry(selected, size) {
  switch (selected.is) {
    case "none": return [badge("idle", "None open"), el("p", "quiet", "Choose an entry from the list, or find one.")];
    case "newest": return [badge("idle", "None yet"), el("p", "quiet", "An entry shows here with its proof, which your browser checks.")];
    case "index": return [badge("idle", "Not in the log"), el("p", "quiet", `The log holds ${counted(size, "entry", "entries")}, counted from 0. This one will show here if it arrives.`)];
    case "unreadable": {
      const digits = /^#(\d{1,15})\D*$/.exec(selected.hash)?.[1];
      const guess = digits ? [" Did you mean ", Object.assign(el("a", "", `entry ${digits}`), { href: "#" + digits }), "?"] : [];
      return [badge("warn", "Not an index"), notice("warn", `The address ends in “${selected.hash.slice(0, 64)}”, which names no entry.`, ...guess)];
    }
  }
}

export const inOneColumn = () => byId("entry").offsetLeft === byId("list").offsetLeft;

/**
 * @param {Log} log
 * @param {(index: number) => void} opened
 */
export function mountEntry(log, opened) {
  const card = byId("entry"), title = byId("entry-title");
  /** What is drawn or being drawn. An unsettled one is tried again at each poll. @type {{index: number, settled: boolean, news: number} | null} */
  let drawn = null;
  /** Whether the visitor has asked for an entry that is still to be brought into view. */
  let wanted = selection.sought;
  /** Whether the keyboard's focus is still to follow. It moves once, so that a slow entry takes it from nothing else. */
  let focusDue = wanted;

  /** @type {(index: number, parts: Node[]) => void} */
  function fill(index, [verdict, ...body]) {
    title.textContent = index < 0 ? "Entry" : `Entry ${index}`;
    byId("entry-verdict").replaceChildren(verdict);
    byId("entry-body").replaceChildren(...body);
    card.hidden = false;
  }

  async function draw() {
    const accepted = log.accepted, selected = selection.current, last = drawn;
    if (!accepted) {
      card.hidden = true;
      drawn = null;
      return;
    }
    const { size } = accepted.tree;
    const index = selected.is === "index" ? selected.index : selected.is === "newest" ? size - 1 : -1;
    drawn = { index, settled: true, news: accepted.bodies.news };
    const mine = drawn;
    opened(index);
    let parts, progress = /** @type {Progress} */ ("checked");
    if (index < 0 || index >= size) {
      parts = noEntry(selected, size);
      mine.settled = selected.is === "none" || selected.is === "unreadable";
    } else {
      if (last?.index !== index) fill(index, [badge("idle", "Checking…")]);
      reveal();
      parts = await entryAt(accepted, index).then((entry) => {
        if (mayHideABody(accepted.kind, entry.leaf)) progress = "bare";
        return provenEntry(accepted, entry);
      }).catch((error) => {
        const message = log.report(error);
        progress = "unread";
        mine.settled = error instanceof CheckFailed;
        return [badge("bad", "Not verified"), notice("bad", message)];
      });
    }
    if (drawn !== mine) return;
    fill(index, parts);
    // In one column the page stays with the answer, which links to its entry.
    if (selection.by === "answer" && selected.is === "index" && !inOneColumn()) bringIntoView();
    log.recordShown("entry", progress);
  }

  /** In two columns the card stays beside the list, so the page moves only if its top is out of view. */
  function bringIntoView() {
    const { top } = card.getBoundingClientRect();
    if (inOneColumn()) title.scrollIntoView();
    else if (top < 0 || top > innerHeight / 2) card.scrollIntoView({ block: "nearest" });
  }

  function reveal() {
    if (!wanted || card.hidden) return;
    if (focusDue) title.focus({ preventScroll: true });
    focusDue = false;
    bringIntoView();
  }

  /** Where the visitor last chose an entry: the list, or a search's answer. */
  let chosenFrom = byId(selection.asked ? "search" : "list");
  for (const section of [byId("list"), byId("search")]) section.addEventListener("click", () => (chosenFrom = section));
  const showList = () => chosenFrom.scrollIntoView({ block: "nearest" });

  function returnToRow() {
    const row = chosenFrom.querySelector('a[aria-current="true"]');
    showList();
    if (row instanceof HTMLElement) row.focus();
  }

  log.addEventListener("change", () => {
    const bodies = log.accepted?.bodies;
    if (!bodies || !drawn?.settled || drawn.news !== bodies.news && drawn.index >= 0 && bodies.knownRemoval(drawn.index)) draw();
  });
  // The card moves down as the list above it fills.
  log.addEventListener("shown", () => {
    reveal();
    if (!Object.values(log.shown).includes("pending")) wanted = false;
  });
  selection.addEventListener("change", () => {
    wanted = focusDue = selection.sought;
    draw();
    if (selection.current.is === "newest" && inOneColumn()) showList();
  });
  byId("to-list").onclick = returnToRow;
  card.addEventListener("keydown", (event) => event.key === "Escape" && returnToRow());
}
