// Who signed the checkpoint, and the form that pins a key.
import { about, reader } from "./about.js";
import { canVerify } from "./bytes.js";
import { badge, byId, download, el, notice, onFileDrop, update } from "./dom.js";
import { utcTime } from "./format.js";
import { keyFileText, readPin } from "./key-file.js";
import { savePin } from "./pin.js";
import { schemeLabel } from "./signature.js";
/** @import { Log } from "./log.js" */
/** @import { Signer } from "./trust.js" */

const roleLabels = { pinned: "Pinned by you", log: "Log key", retired: "Retired log key", witness: "Witness named by the log", unknown: "Unknown key" };

/** An ML-DSA key is a screenful, and is folded away. */
const longestShownKey = 400;

const maxKeyFileBytes = 1 << 20;

/** @type {(signer: Signer, log: Log) => HTMLElement} */
function signerBadge({ state, role }, { accepted, pin }) {
  switch (state) {
    case "valid":
      if (!accepted) return badge("idle", "Signed a rejected checkpoint");
      return pin && role === "log" ? badge("idle", "Valid, but not pinned") : badge("good", "Verified");
    case "invalid": return badge("bad", "Not valid");
    case "unchecked": return badge("idle", "Not checked");
    case "absent": return badge(role === "pinned" && !accepted ? "bad" : role === "retired" ? "idle" : "warn", "No signature");
  }
}

/** @type {(signer: Signer, log: Log) => HTMLElement} */
function signerRow(signer, log) {
  const { key, time } = signer;
  const facts = [roleLabels[signer.role], key ? schemeLabel(key) : `ID ${signer.id}`];
  if (typeof signer.kindLine === "object") facts.push("says that this is " + signer.kindLine.title);
  if (time) facts.push("signed " + utcTime(time));
  if (key && signer.state === "unchecked") facts.push("this browser can't check it");
  const row = el("li", "", el("p", "", el("strong", "text", signer.name), " ", el("span", "quiet small", facts.join(" · "))), signerBadge(signer, log));
  if (key) {
    const code = el("code", "text", key.encoded);
    row.append(key.encoded.length > longestShownKey ? el("details", "", el("summary", "", "Verifier key"), code) : el("p", "", code));
  }
  return row;
}

/** @param {Log} log */
export function unpin(log) {
  savePin("");
  log.setPin("");
}

/** @param {Log} log */
export function mountSigners(log) {
  const field = byId("pin-key", HTMLTextAreaElement), picker = byId("pin-file", HTMLInputElement), outcome = byId("pin-outcome");
  /** The pin that the outcome is about. */
  let described = log.pin;

  /** @param {string | File} source */
  async function pinFrom(source) {
    try {
      if (source instanceof File && source.size > maxKeyFileBytes) throw new Error("That is over 1 MiB, too large for a file of keys.");
      const pin = await readPin(source instanceof File ? await keyFileText(source) : source, about.origin || (log.accepted?.checkpoint.origin ?? ""));
      const kept = savePin(pin), count = pin.split("\n").length;
      field.value = "";
      described = pin;
      update(outcome, kept ? notice("idle", count === 1 ? "The key is pinned." : `${count} keys are pinned. A signature by any one will do.`)
        : notice("warn", "Pinned until you leave the page. This browser doesn't let it keep the key."));
      await log.setPin(pin);
      byId("verdict").scrollIntoView({ block: "center" });
    } catch (error) {
      update(outcome, notice("bad", log.report(error)));
    }
  }

  log.addEventListener("change", () => {
    update(byId("signers"), ...log.signers.map((signer) => signerRow(signer, log)));
    if (described !== log.pin) update(outcome);
    described = log.pin;
  });

  // A link can carry no token, so a reader saves the checkpoint that the page has.
  if (reader) {
    log.addEventListener("change", () => (byId("raw").hidden = !log.accepted));
    byId("raw").onclick = (event) => {
      event.preventDefault();
      if (log.accepted) download("checkpoint", log.accepted.checkpoint.note);
    };
  }

  byId("pin").hidden = !canVerify;
  byId("pin").onsubmit = (event) => {
    event.preventDefault();
    pinFrom(field.value);
  };
  field.oninput = () => update(outcome);
  byId("pin-choose").onclick = () => picker.click();
  picker.onchange = () => {
    if (picker.files?.length) pinFrom(picker.files[0]);
    picker.value = "";
  };
  if (canVerify) onFileDrop(byId("pin"), byId("pin"), pinFrom, (why) => update(outcome, why));
}
