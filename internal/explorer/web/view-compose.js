// The box where a visitor pastes or drops an entry, to find it or to add it.
//
// One action runs at a time. A new one, or any change to the input, ends it and
// clears what it said. So the outcome is always about what the box now holds.
import { reader } from "./about.js";
import { Doubt, Refused, Unanswered } from "./api.js";
import { canVerify, hex, latin1 } from "./bytes.js";
import { button, byId, el, linkToEntry, notice, onFileDrop, singleClick } from "./dom.js";
import { confirmAdded } from "./find.js";
import { counted } from "./format.js";
import { tokenAdvice } from "./http.js";
import { kind } from "./kind.js";
import { selection } from "./selection.js";
import { findOutcome } from "./view-find.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Match } from "./find.js" */
/** @import { Input } from "./kind.js" */
/** @import { Log } from "./log.js" */

/**
 * How an action ended: with a notice, or with an entry and the words that lead up to it.
 * @typedef {HTMLElement | {words: string, match: Match, after?: (Node | string)[]}} Outcome
 *
 * An action. It may say in progress how far it has come.
 * @typedef {(signal: AbortSignal, progress: HTMLElement) => Promise<Outcome>} Work
 */

const newIdempotencyKey = () => hex(crypto.getRandomValues(new Uint8Array(16)));

/** @param {Match} match */
const entryLink = ({ index, how }) => [linkToEntry(index), el("span", "text", how ? `, ${how}.` : ".")];

/** @param {Log} log */
export function mountCompose(log) {
  const text = byId("text", HTMLTextAreaElement), picker = byId("file", HTMLInputElement);
  const digest = byId("digest", HTMLInputElement), token = byId("token", HTMLInputElement);
  const outcome = byId("outcome");
  /** @type {File | null} */
  let file = null;
  /** The action under way. @type {{adding: boolean, controller: AbortController} | null} */
  let running = null;
  /** Where the input is known to be in the log. @type {Match | null} */
  let known = null;
  /** Whether the visitor has chosen to add the input despite a doubt. */
  let sure = false;
  /**
   * The idempotency key of each body whose add the visitor hasn't seen succeed. To send one
   * of those again is a retry, and anything else is a new write.
   * @type {Map<string, string>}
   */
  const unsettled = new Map();

  /** A log may put a header on what it is sent if either its key or its log.json says so. */
  const writtenKind = () => (log.accepted?.kind.attribution ? log.accepted.kind : kind);

  /** Ends the action under way, and takes down what the last one said. */
  function stop() {
    // An add can't be called back, so this warning outlasts the input.
    if (running?.adding) byId("abandoned").hidden = false;
    running?.controller.abort();
    running = null;
    outcome.replaceChildren();
  }

  function inputChanged() {
    stop();
    const { current } = selection;
    if (current.is === "index" && current.index === known?.index) selection.close();
    known = null;
    sure = false;
    byId("computed").replaceChildren();
  }

  /** @param {HTMLElement} message */
  function say(message) {
    outcome.replaceChildren(message);
    outcome.scrollIntoView({ block: "nearest" });
  }

  /** @type {(adding: boolean, work: Work) => Promise<void>} */
  async function run(adding, work) {
    stop();
    // An entry that stayed open would pass for the answer.
    selection.close();
    const controller = new AbortController();
    running = { adding, controller };
    // A screen reader would announce each change.
    const progress = Object.assign(el("span", "", adding ? "Adding…" : "Searching…"), { ariaLive: "off" });
    say(notice("idle", progress, button(adding ? "Stop waiting" : "Cancel", singleClick(stop))));
    const result = await work(controller.signal, progress).catch((error) => notice(error instanceof Unanswered ? "warn" : "bad", log.report(error)));
    if (controller.signal.aborted) return;
    running = null;
    if (result instanceof HTMLElement) {
      selection.close();
      return say(result);
    }
    known = result.match;
    if (file && known.digest !== undefined) digest.checked = known.digest;
    say(notice(canVerify ? "good" : "warn", result.words, ...entryLink(known), ...result.after ?? []));
    selection.open(known.index, "answer");
  }

  /** @returns {Input} */
  function input() {
    if (!file && !text.value) throw new Error("Paste something or choose a file first.");
    return { text: text.value, file, digest: digest.checked, sure };
  }

  /** @type {Work} */
  async function find(signal, progress) {
    const query = await (log.accepted?.kind ?? kind).query(input());
    signal.throwIfAborted();
    byId("computed").textContent = query.computed ?? "";
    return findOutcome(log, query, Infinity, (work) => run(false, work))(signal, progress);
  }

  /** @type {(signal: AbortSignal, afresh: boolean) => Promise<Outcome>} */
  async function add(signal, afresh) {
    let sent = "";
    /** @param {Bytes} body */
    const keyFor = (body) => {
      sent = latin1(body);
      const key = !afresh && unsettled.get(sent) || newIdempotencyKey();
      unsettled.set(sent, key);
      return key;
    };
    try {
      const written = writtenKind(), send = written.add;
      if (!send) throw new Error("This page can't add to a log of this kind.");
      const { index: named, duplicate, matches } = await send(input(), { token: token.value.trim(), keyFor, signal });
      const { index, confirmed } = await confirmAdded(log, written, named, matches, signal), match = { index, how: "", rank: 0 };
      if (!signal.aborted) unsettled.delete(sent);
      if (!confirmed) return notice("warn", "The log says that it logged this as ", ...entryLink(match), " That entry's body is gone already, so this page can't check that it was yours.");
      return { words: duplicate ? "Already in the log as " : "Logged as ", match };
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof Doubt) return offerToAdd(error.message);
      if (error instanceof Refused && error.status === 401) return askForToken();
      if (error instanceof Refused || error instanceof Unanswered) log.refreshStatus();
      throw error;
    }
  }

  function askForToken() {
    token.hidden = false;
    token.focus();
    return token.value ? notice("bad", reader ? "The log doesn't accept that token from a writer. A reader's token can't add." : "The log doesn't accept that token.", " ", tokenAdvice)
      : notice("warn", "This log needs a writer token. It goes only to the log, and this page doesn't keep it.");
  }

  /** @param {...(Node | string)} doubt */
  function offerToAdd(...doubt) {
    return notice("warn", ...doubt, button("Add it anyway", singleClick(() => {
      const afresh = known !== null;
      known = null;
      sure = true;
      startAdd(afresh);
    })));
  }

  /** @param {boolean} afresh whether the visitor wants a second entry, and so no retry */
  function startAdd(afresh) {
    if (running?.adding) return;
    if (known) {
      stop();
      return say(offerToAdd("Already in the log as ", ...entryLink(known)));
    }
    byId("abandoned").hidden = true;
    run(true, (signal) => add(signal, afresh));
  }

  /** @param {File | null} chosen */
  function hold(chosen) {
    inputChanged();
    file = chosen;
    picker.value = "";
    text.hidden = file !== null;
    byId("chosen").hidden = file === null;
  }

  /** @param {File | null} chosen */
  function choose(chosen) {
    hold(chosen);
    if (!file) return text.focus();
    byId("file-name").replaceChildren(el("span", "text", file.name), ` (${counted(file.size, "byte")})`);
    digest.checked = digest.disabled = file.size > (writtenKind().maxBytes ?? Infinity);
    byId("compose").scrollIntoView({ block: "nearest" });
    if (canVerify) run(false, find);
    else selection.close();
  }

  if (reader) byId("audience").textContent = "shown to all of the log's readers";
  if (!kind.add) {
    byId("compose-title").textContent = "Find an entry";
    for (const part of [byId("add"), byId("audience").parentElement]) part?.setAttribute("hidden", "");
  }
  text.oninput = digest.onchange = inputChanged;
  byId("digest-option").hidden = !kind.digests;
  byId("find", HTMLButtonElement).disabled = !canVerify;
  byId("find").onclick = () => run(false, find);
  byId("add").onclick = singleClick(() => startAdd(false));
  token.onkeydown = (event) => void (event.key === "Enter" && byId("add").click());
  byId("choose").onclick = () => picker.click();
  byId("unchoose").onclick = () => choose(null);
  picker.onchange = () => choose(picker.files?.[0] ?? null);
  onFileDrop(document.documentElement, byId("compose"), choose, (why) => {
    choose(null);
    selection.close();
    say(why);
  });

  // A verified entry must not pass for an input that wasn't found, however the visitor came to it.
  selection.addEventListener("change", () => {
    if (selection.by === "visitor" && !known && !running?.adding) hold(null);
  });

  log.addEventListener("change", () => {
    byId("compose").hidden = !log.accepted;
    byId("permanence").textContent = writtenKind().removable ? "only its body can be erased or expire. Its time and its writer's name stay" : "can never be removed";
    text.placeholder = log.accepted?.kind.prompt ?? "";
    byId("add", HTMLButtonElement).disabled = log.sealed || log.status?.state === "frozen" || log.status?.state === "halted";
    // What was found in a tree goes with it.
    if (!log.accepted) {
      stop();
      known = null;
    }
  });
}
