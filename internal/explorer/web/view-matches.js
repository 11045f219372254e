// A search's matches, a page at a time, and the ways from one to the next.
import { byId, update } from "./dom.js";
import { grouped } from "./format.js";
import { selection } from "./selection.js";
import { inOneColumn } from "./view-entry.js";
import { entryRow, markRow } from "./view-list.js";
/** @import { Findings } from "./term-search.js" */

const matchesToAPage = 10;

/** Matches are newest first, so down and right lead to older ones. @type {Record<string, number | undefined>} */
const arrowSteps = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };

/**
 * Calls move with the step of each arrow key that is pressed alone in an element. move reports whether it took the key.
 * @type {(element: HTMLElement, move: (step: number) => boolean) => void}
 */
function onArrows(element, move) {
  element.addEventListener("keydown", (event) => {
    const step = arrowSteps[event.key];
    if (step && !(event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) && move(step)) event.preventDefault();
  });
}

/** @returns {(findings: Findings | null) => void} shows some findings, or what has been added to them */
export function mountMatches() {
  const list = byId("matches"), pageField = byId("match-page", HTMLInputElement);
  /** @type {Findings | null} */
  let findings = null;
  let page = 0;
  /** Whether the list is to turn to the open entry, once that is among the matches. */
  let following = true;

  const matches = () => findings?.matches ?? [];
  const pageCount = () => Math.ceil(matches().length / matchesToAPage);
  const rows = () => [...list.querySelectorAll("a")];

  /** Returns the open entry's place among the matches, or -1. */
  function openPlace() {
    const { current } = selection;
    return current.is === "index" ? matches().findIndex(({ index }) => index === current.index) : -1;
  }

  function draw() {
    const place = openPlace(), count = matches().length, kind = findings?.accepted.kind, soFar = findings && findings.left > findings.range.start ? " so far" : "";
    if (following && place >= 0) page = Math.floor(place / matchesToAPage);
    const shown = matches().slice(page * matchesToAPage, (page + 1) * matchesToAPage), focused = rows().findIndex((row) => row === document.activeElement);
    update(list, ...kind ? shown.map((entry) => entryRow(kind, entry, shown[0].index)) : []);
    markRow(list, matches()[place]?.index ?? -1);
    rows()[focused]?.focus({ preventScroll: true });

    byId("match-pages").hidden = count <= matchesToAPage;
    // A running search must not undo what the visitor is typing.
    if (document.activeElement !== pageField) pageField.value = String(page + 1);
    pageField.max = String(pageCount());
    byId("match-page-count").textContent = `of ${grouped(pageCount())}${soFar}`;
    byId("newer-matches").ariaDisabled = String(page === 0);
    byId("older-matches").ariaDisabled = String(page + 1 >= pageCount());

    byId("entry-match").hidden = place < 0;
    byId("match-place").textContent = `Match ${grouped(place + 1)} of ${grouped(count)}${soFar}`;
    byId("newer-match").ariaDisabled = String(place === 0);
    byId("older-match").ariaDisabled = String(place + 1 === count);
  }

  /** @param {number} to */
  function turnTo(to) {
    page = Math.max(Math.min(to, pageCount() - 1), 0);
    pageField.value = String(page + 1);
    following = false;
    draw();
  }

  /** @param {number} step */
  function moveFocus(step) {
    const place = page * matchesToAPage + rows().findIndex((row) => row === document.activeElement) + step;
    if (!matches()[place]) return true;
    turnTo(Math.floor(place / matchesToAPage));
    rows()[place % matchesToAPage].focus();
    return true;
  }

  /** @param {number} step */
  function openNeighbour(step) {
    const place = openPlace(), next = matches()[place + step];
    if (place < 0) return false;
    if (next) selection.stepTo(next.index);
    if (!inOneColumn()) list.querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
    return true;
  }

  onArrows(list, moveFocus);
  for (const id of ["entry-title", "entry-match"]) onArrows(byId(id), openNeighbour);
  byId("newer-match").onclick = () => openNeighbour(-1);
  byId("older-match").onclick = () => openNeighbour(1);
  byId("newer-matches").onclick = () => turnTo(page - 1);
  byId("older-matches").onclick = () => turnTo(page + 1);
  pageField.onchange = () => turnTo(Math.floor(pageField.valueAsNumber || 1) - 1);
  selection.addEventListener("change", () => {
    following = true;
    draw();
  });

  return (latest) => {
    if (latest !== findings) [findings, page, following] = [latest, 0, true];
    draw();
  };
}
