// Building the page. Strings only ever become text nodes.
import { codePoints, unseenRuns } from "./format.js";
/** @import { Bytes } from "./bytes.js" */

/** @typedef {"good" | "warn" | "bad" | "idle"} Tone */

/**
 * Returns an element of page.html.
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof (type ?? HTMLElement))) throw new Error(`the page lacks #${id}`);
  return /** @type {T} */ (element);
}

/**
 * Makes an element. In its strings, each unseen character is shown by its code.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children) {
    if (typeof child !== "string") element.append(child);
    else child.split(unseenRuns).forEach((run, i) => element.append(i % 2 ? el("span", "unseen", codePoints(run)) : run));
  }
  return element;
}

/** @type {(label: string, action: (event: MouseEvent) => void, className?: string) => HTMLButtonElement} */
export function button(label, action, className = "") {
  return Object.assign(el("button", className, label), { onclick: action });
}

/**
 * Ignores the second half of a double click, which may land on a button that the first put there.
 * @type {(action: () => void) => (event: MouseEvent) => void}
 */
export const singleClick = (action) => (event) => void (event.detail <= 1 && action());

/** @type {(tone: Tone, ...children: (Node | string)[]) => HTMLElement} */
export const notice = (tone, ...children) => el("p", "note " + tone, ...children);

/** @type {(tone: Tone, label: string) => HTMLElement} */
export const badge = (tone, label) => el("span", "badge " + tone, label);

/** @type {(index: number, text?: string) => HTMLElement} */
export const linkToEntry = (index, text = `entry ${index}`) => Object.assign(el("a", "", text), { href: "#" + index });

/**
 * Replaces an element's children, unless they would read the same. So a poll
 * that brings no news takes no focus away, and isn't announced again.
 * @param {HTMLElement} parent
 * @param {...Node} children
 */
export function update(parent, ...children) {
  if (parent.textContent !== children.map((child) => child.textContent).join("")) parent.replaceChildren(...children);
}

/** @type {(name: string, data: Bytes | Blob | string) => void} */
export function download(name, data) {
  const href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  Object.assign(el("a", ""), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Takes the files that are dropped on an area, but for those that an area inside it takes.
 * @param {HTMLElement} area
 * @param {HTMLElement} card lights up while a file is held over the area
 * @param {(file: File) => void} dropped
 * @param {(why: HTMLElement) => void} refused is called for several files, as an answer about one would pass for all
 */
export function onFileDrop(area, card, dropped, refused) {
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    area.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      event.stopPropagation();
      card.classList.toggle("dropping", type === "dragover");
      const files = type === "drop" ? event.dataTransfer.files : [];
      if (files.length > 1) refused(notice("warn", `That is ${files.length} files, and none of them was read. Drop one at a time.`));
      else if (files.length === 1) dropped(files[0]);
    });
  }
}
