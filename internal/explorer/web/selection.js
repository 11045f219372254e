// Which question is asked, and which entry is open. The page's address holds both after its #,
// which no server is sent: #42, or #q=user=ann&since=2027-01-15&entry=42.
/** @import { Asked } from "./question.js" */

/**
 * With no index in the address it is the newest entry, or none beside a question or once that was closed.
 * @typedef {{is: "index", index: number} | {is: "newest" | "none"} | {is: "unreadable", hash: string}} Selected
 */

const indexForm = /^\d{1,15}$/;

/** @returns {{asked: Asked | null, entry: string}} */
function readFragment() {
  const fragment = location.hash.slice(1);
  if (!/^(q|since|until)=/.test(fragment)) return { asked: null, entry: fragment };
  const parts = new URLSearchParams(fragment), [text, since, until, entry] = ["q", "since", "until", "entry"].map((name) => parts.get(name) ?? "");
  return { asked: { text, since, until, scan: parts.get("scan") === "1" }, entry };
}

/** @type {(asked: Asked | null, entry: string) => string} */
function writeFragment(asked, entry) {
  if (!asked) return entry && "#" + entry;
  const parts = [["q", asked.text], ["since", asked.since], ["until", asked.until], ["scan", asked.scan ? "1" : ""], ["entry", entry]];
  // A link is easier to read with these left as they are.
  return "#" + String(new URLSearchParams(parts.filter(([, value]) => value))).replace(/%3D|%3A|%2F|%40/g, decodeURIComponent);
}

/** It sends "change" each time that a question is asked, or an entry is asked for or closed. */
export const selection = new (class extends EventTarget {
  /** What made the last change: the visitor, or a search, a find or an add. @type {"visitor" | "answer"} */
  by = "visitor";

  constructor() {
    super();
    addEventListener("popstate", () => this.#changed("visitor"));
    // A link to an entry keeps the question, unless it is to open elsewhere.
    addEventListener("click", (event) => {
      const target = event.target instanceof Element && event.target.closest("a")?.getAttribute("href") || "";
      if (!/^#\d+$/.test(target) || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
      event.preventDefault();
      this.open(Number(target.slice(1)), "visitor");
    });
  }

  get asked() {
    return readFragment().asked;
  }

  /** Whether the visitor went to an entry, and so expects to see it. */
  get sought() {
    return this.by === "visitor" && readFragment().entry !== "";
  }

  /** @returns {Selected} */
  get current() {
    const { asked, entry } = readFragment();
    if (indexForm.test(entry)) return { is: "index", index: Number(entry) };
    if (entry) return { is: "unreadable", hash: "#" + entry };
    return { is: asked || this.by === "answer" ? "none" : "newest" };
  }

  /**
   * Puts a question in the address. An entry that stayed open would pass for its answer.
   * @param {Asked} asked
   */
  ask(asked) {
    this.#go("pushState", writeFragment(asked, ""), "answer");
  }

  /**
   * Opens an entry, even if the address already names it.
   * @param {number} index
   * @param {"visitor" | "answer"} by
   */
  open(index, by) {
    this.#go("pushState", writeFragment(this.asked, String(index)), by);
  }

  /**
   * Opens an entry in place of the last, so that Back needn't pass through each.
   * @param {number} index
   */
  stepTo(index) {
    this.#go("replaceState", writeFragment(this.asked, String(index)), "visitor");
  }

  close() {
    this.#go("replaceState", writeFragment(this.asked, ""), "answer");
  }

  /** @type {(how: "pushState" | "replaceState", fragment: string, by: "visitor" | "answer") => void} */
  #go(how, fragment, by) {
    if (fragment !== location.hash) history[how](null, "", fragment || location.pathname + location.search);
    this.#changed(by);
  }

  /** @param {"visitor" | "answer"} by */
  #changed(by) {
    this.by = by;
    this.dispatchEvent(new Event("change"));
  }
})();
