// Wiring, and the polls.
import { reader } from "./about.js";
import { sleep } from "./http.js";
import { Log, checkpointPause, statusPause } from "./log.js";
import { watchPin } from "./pin.js";
import { mountCompose } from "./view-compose.js";
import { mountEntry } from "./view-entry.js";
import { mountHomeLink } from "./view-home.js";
import { mountList } from "./view-list.js";
import { mountPulse } from "./view-pulse.js";
import { mountSearch } from "./view-search.js";
import { mountSigners } from "./view-signers.js";
import { mountSummary } from "./view-summary.js";

/**
 * Runs a task now, and then again and again while the page is in view.
 * @param {number} pause in milliseconds
 * @param {() => Promise<void>} task
 */
async function poll(pause, task) {
  for (;;) {
    await task();
    await sleep(pause);
    if (document.hidden) await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
  }
}

const theLog = new Log();
mountSummary(theLog);
mountPulse(theLog);
mountSigners(theLog);
mountSearch(theLog);
mountCompose(theLog);
mountEntry(theLog, mountList(theLog));
theLog.dispatchEvent(new Event("change"));
watchPin((pin) => theLog.setPin(pin));

poll(checkpointPause, () => theLog.refresh());
poll(statusPause, () => theLog.refreshStatus());
poll(statusPause, () => theLog.refreshSeal());
// No list shows a private log.
if (!reader) mountHomeLink();
