// The box that searches by field. It asks whichever question the address comes to hold. As in the
// Find box, any change to the input ends the search and clears what it said.
import { BadQuestion } from "./condition.js";
import { button, byId, notice, singleClick } from "./dom.js";
import { rulesOf } from "./index-trust.js";
import { parseQuestion } from "./question.js";
import { selection } from "./selection.js";
import { NotIndexed, TermSearch } from "./term-search.js";
import { describeSearch, howFar } from "./view-answer.js";
import { fieldChooser } from "./view-fields.js";
import { mountMatches } from "./view-matches.js";
import { describeResult } from "./view-result.js";
/** @import { Log } from "./log.js" */
/** @import { Rules } from "./terms.js" */

/** @param {Log} log */
export function mountSearch(log) {
  const [box, since, until] = ["term", "since", "until"].map((id) => byId(id, HTMLInputElement));
  const form = byId("search-form"), answer = byId("answer"), result = byId("result"), bar = byId("search-bar", HTMLProgressElement);
  const stop = byId("search-stop"), chooser = fieldChooser(log, box), showMatches = mountMatches();
  /** Those of the accepted checkpoint, or why it has none. @type {Rules | string} */
  let rules = "";
  /** The address's question when it was last looked at, in JSON. */
  let followed = "";
  /** Whether the form holds that question, and no edit of it. */
  let standing = false;
  /** @type {TermSearch | null} */
  let search = null;
  /** @type {AbortController | null} */
  let running = null;

  function draw() {
    const findings = search?.findings ?? null;
    showMatches(findings);
    byId("searching").hidden = !running;
    byId("search-progress").textContent = search && findings ? `${findings.unindexed} ${howFar(search, findings)}` : "Searching…";
    if (findings) bar.value = (findings.range.end - findings.left) / (findings.range.end - findings.range.start || 1);
    else bar.removeAttribute("value");
  }

  function clear() {
    running?.abort();
    [search, running] = [null, null];
    answer.replaceChildren();
    result.replaceChildren();
    draw();
  }

  /** @type {(ended: TermSearch, error: unknown) => HTMLElement} */
  function failure(ended, error) {
    const message = log.report(error), readAll = ended.scan ? "" : button("Read every entry", singleClick(() => ask(true)));
    if (error instanceof BadQuestion) return notice("warn", message);
    if (error instanceof NotIndexed) return notice("warn", message, readAll);
    return notice("bad", message, button("Try again", singleClick(() => run(ended))), readAll);
  }

  /**
   * Ends a run, and says how far the search has come.
   * @param {TermSearch} ended
   * @param {unknown} [error]
   */
  function conclude(ended, error) {
    running?.abort();
    running = null;
    const focused = document.activeElement === stop;
    draw();
    answer.replaceChildren(...error ? [failure(ended, error), ...describeSearch(ended, null)] : describeSearch(ended, button("Search further", singleClick(() => run(ended)))));
    result.replaceChildren(...ended.findings ? describeResult(ended, ended.findings) : []);
    if (focused) (answer.querySelector("button") ?? byId("matches").querySelector("a") ?? box).focus({ preventScroll: true });
  }

  /** @param {TermSearch} current */
  async function run(current) {
    const mine = (running = new AbortController());
    // The keyboard's focus passes between the button that goes on and the one that stops.
    const focused = answer.contains(document.activeElement);
    answer.replaceChildren();
    result.replaceChildren();
    draw();
    if (focused) stop.focus({ preventScroll: true });
    const error = await current.run(mine.signal, draw).catch((/** @type {unknown} */ error) => error);
    if (running === mine) conclude(current, error);
  }

  function begin() {
    const { asked } = selection;
    clear();
    if (!asked || !standing || typeof rules === "string") return;
    try {
      // The form's text counts, as a field drops the line ends that an address may hold.
      search = new TermSearch(log, rules, parseQuestion({ ...asked, text: box.value }), asked.scan);
    } catch (error) {
      return answer.replaceChildren(notice("warn", log.report(error)));
    }
    run(search);
  }

  function follow() {
    const { asked } = selection;
    if (JSON.stringify(asked) === followed) return;
    followed = JSON.stringify(asked);
    [box.value, since.value, until.value, standing] = [asked?.text ?? "", asked?.since ?? "", asked?.until ?? "", true];
    chooser.explain();
    begin();
  }

  /** @param {boolean} scan */
  function ask(scan) {
    if (byId("period").hidden) since.value = until.value = "";
    if (!(box.value + since.value + until.value)) return box.focus();
    followed = "";
    selection.ask({ text: box.value, since: since.value, until: until.value, scan });
    // The log may have gained an index, or other fields.
    chooser.load(rules);
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    ask(false);
  };
  form.oninput = () => {
    standing = false;
    clear();
    chooser.explain();
  };
  stop.onclick = singleClick(() => search && conclude(search));
  selection.addEventListener("change", follow);
  follow();

  log.addEventListener("change", () => {
    byId("search").hidden = !log.accepted;
    // What was found in a tree, or under a pin, goes with it.
    const now = log.accepted ? rulesOf(log.accepted) : "";
    if (now === rules) return;
    rules = now;
    form.hidden = typeof rules === "string";
    byId("period").hidden = !log.accepted?.kind.loggedAt;
    chooser.load(rules);
    begin();
  });
}
