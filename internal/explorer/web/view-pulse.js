// Whether the log is running, and what a visitor should know if it isn't.
import { about, elsewhere } from "./about.js";
import { byId, el, notice, update } from "./dom.js";
import { kind } from "./kind.js";
import { witnessKeyName } from "./trust.js";
import { keepingText, overdueNotices } from "./view-removal.js";
/** @import { Tone } from "./dom.js" */
/** @import { Log } from "./log.js" */

/**
 * "Live" needs fresh word from both sides, and that they agree.
 * @param {Log} log
 * @returns {[Tone, string]}
 */
function pulse({ status, trouble, silent, accepted, sealed }) {
  if (sealed) return ["idle", "Sealed"];
  if (status?.state === "halted") return ["bad", "Halted"];
  if (status?.state === "frozen") return ["idle", "Frozen"];
  if (status?.problem) return ["bad", "Has a problem"];
  if (trouble || silent) return ["warn", "Not updating"];
  if (elsewhere) return ["idle", "Perhaps a copy"];
  if (status?.state !== "active") return ["idle", "Status unknown"];
  if (status.missingWitnesses.length > 0) return ["warn", "Waiting for witnesses"];
  if (status.size > (accepted?.tree.size ?? 0)) return ["idle", "Behind the log"];
  return ["good", "Live"];
}

/** @param {Log} log */
function notices({ status, trouble, accepted, sealed }) {
  const all = [];
  if (trouble) all.push(notice("warn", trouble, " This page keeps trying."));
  if (elsewhere) all.push(notice("idle", `The log's own address is ${about.monitoring_url}/. This may be a copy that doesn't follow it.`));
  if (accepted && kind.attribution && !accepted.kind.attribution) {
    all.push(notice("warn", `The log says that it is of kind ${about.kind}, but this page has checked no signature that says so. Its entries show as plain bytes, and say nothing of who or when.`));
  }
  if (sealed) all.push(notice("idle", "The log is sealed. It signs nothing more here, and its entries stay verifiable. If it has moved, its operator can give you the new address."));
  if (!status) return all;
  if (status.state === "halted") all.push(notice("bad", "The log is halted, and takes no entries. ", status.reason && `It says: ${status.reason}`));
  if (status.state === "frozen" && !sealed) all.push(notice("idle", "The log is frozen. It takes no more entries, and those that it has stay verifiable."));
  if (status.problem) all.push(notice("bad", `The log has a problem, and may fail to take entries. It says: ${status.problem}`));
  if (status.bodies) all.push(...overdueNotices(status.bodies));
  if (status.missingWitnesses.length > 0) {
    all.push(notice("warn", `The log is waiting for witnesses before it publishes more. It lacks ${status.missingWitnesses.map(witnessKeyName).join(", ")}.`));
  }
  return all;
}

/** @param {Log} log */
export function mountPulse(log) {
  function draw() {
    const [tone, label] = pulse(log);
    const witnesses = log.signers.filter((s) => s.role === "witness");
    const cosigned = witnesses.length > 0 ? `, ${witnesses.filter((s) => s.state === "valid").length} of ${witnesses.length} witnesses verified` : "";
    byId("pulse").className = tone;
    update(byId("pulse"), el("span", "", label + cosigned));
    const bodies = log.status?.bodies;
    byId("keeping").hidden = !bodies;
    update(byId("keeping-text"), el("span", "text", bodies ? keepingText(bodies) : ""));
    update(byId("notices"), ...notices(log));
  }
  log.addEventListener("change", draw);
  // A server that hangs causes no event.
  setInterval(draw, 1000);
}
