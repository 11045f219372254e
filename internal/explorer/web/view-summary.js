// The top of the page: the verdict and the checkpoint.
import { about } from "./about.js";
import { base64, canVerify } from "./bytes.js";
import { button, byId, download, el, update } from "./dom.js";
import { grouped } from "./format.js";
import { kind } from "./kind.js";
import { shortKey } from "./note.js";
import { unpin } from "./view-signers.js";
/** @import { Tone } from "./dom.js" */
/** @import { Log } from "./log.js" */

/** @param {...(Node | string)} text */
const advice = (...text) => el("span", "advice quiet small", ...text);

/**
 * @param {Log} log
 * @returns {[Tone, title: string, ...detail: (Node | string)[]]}
 */
function verdict({ failure, accepted, pin, signers, trouble, shown, mayHideBodies }) {
  if (failure) return ["bad", "Verification failed", failure.message, advice("Don't rely on what this server says until its operator explains this.")];
  if (!accepted) return ["idle", trouble ? "Waiting for the log" : "Checking the log", "Nothing is verified yet."];
  if (!canVerify) {
    return ["warn", "Nothing on this page is verified", "Browsers allow cryptography only over HTTPS and on localhost. Open the log at such an address."];
  }
  if (!accepted.trusted) {
    return ["warn", "The signature is not checked", signers.some((s) => s.role === "pinned" || s.role === "log")
      ? "This browser lacks the key's algorithm. Use a newer one, or the kiln command."
      : "This page knows no key for the log. Reload it if the log is new, or pin one below."];
  }
  const signed = ["The checkpoint is signed by ", el("code", "text", shortKey(accepted.trusted)), pin ? "." : ", a key that came from the log itself."];
  const progress = Object.values(shown);
  if (mayHideBodies) {
    return ["warn", "Bodies may be hidden", ...signed, advice("This looks like a trail, but no trusted key has signed that it is one. " +
      "So no body is checked, and nothing accounts for any that is missing. In a log of another kind, a writer may have made up such an entry.")];
  }
  if (progress.includes("unread")) return ["warn", "Some entries could not be checked", ...signed, advice("They can't be read. This page keeps trying.")];
  if (progress.includes("pending")) return ["idle", "Checking the entries", ...signed, advice("No entry shows until it is checked against the root.")];
  return ["good", pin ? "Verified with the key that you pinned" : "Verified with the log's own key", ...signed,
    advice(`The entries on this page are in its tree. ${kind.unchecked}: `, el("code", "", "kiln audit"), " checks them.")];
}

/** @param {Log} log */
function verdictActions(log) {
  const evidence = log.failure?.evidence ?? [];
  const actions = [];
  if (evidence.length > 0) actions.push(button("Save the evidence", () => download("checkpoints.txt", evidence.join("\n"))));
  if (log.pin) actions.push(button("Unpin", () => unpin(log)));
  else if (log.accepted && canVerify && !log.failure) actions.push(button("Pin a key", () => byId("pin-key").focus()));
  return actions;
}

/** @param {Log} log */
export function mountSummary(log) {
  function draw() {
    const checkpoint = log.accepted?.checkpoint;
    update(byId("origin"), el("span", "text", about.origin || checkpoint?.origin || "Log"));

    const [tone, title, ...detail] = verdict(log);
    byId("verdict").className = "verdict " + tone;
    update(byId("verdict"), el("p", "", el("strong", "", title), ...detail), ...verdictActions(log));

    byId("facts").hidden = !checkpoint;
    if (!checkpoint) return;
    update(byId("size"), el("span", "", grouped(checkpoint.size)));
    update(byId("root"), el("span", "", base64(checkpoint.root)));
  }
  log.addEventListener("change", draw);
  log.addEventListener("shown", draw);
}
