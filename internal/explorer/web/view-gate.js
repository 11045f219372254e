// What a private log's page shows until it has a reader's token, and the way back there.
import { byId, notice, update } from "./dom.js";
import { Session } from "./session.js";

/** @type {Record<string, string | undefined>} */
const farewells = {
  forgotten: "This page has forgotten your token, and cleared the log.",
  refused: "The log no longer accepts your token, so this page has cleared the log. You were taken off its readers, or the token expired.",
};

let leaving = false;

const hideLog = () => document.querySelector("main")?.toggleAttribute("hidden", true);

/**
 * Takes the log off the screen at once. Loading the page afresh then takes it, the
 * token and the pass out of memory.
 * @param {"forgotten" | "refused"} why
 */
function leaveLog(why) {
  if (leaving) return;
  leaving = true;
  hideLog();
  // The address may hold a question, which the next person at this browser has no need to see.
  history.replaceState(why, "", why === "forgotten" ? location.pathname : null);
  location.reload();
}

/**
 * Asks for tokens until the log accepts one.
 * @returns {Promise<Session>}
 */
export function admitReader() {
  const field = byId("read-token", HTMLInputElement), outcome = byId("gate-outcome");
  const farewell = farewells[history.state];
  if (farewell) update(outcome, notice("warn", farewell));
  history.replaceState(null, "");
  byId("gate-insecure").hidden = isSecureContext;

  return new Promise((admit) => {
    /** Counts edits and attempts, so that only the last one is answered. */
    let turn = 0;
    field.oninput = () => {
      turn++;
      update(outcome);
    };
    byId("gate-form").onsubmit = async (event) => {
      event.preventDefault();
      const mine = ++turn;
      update(outcome, notice("idle", "Asking the log…"));
      const session = await Session.open(field.value.trim()).catch((/** @type {Error} */ error) => error);
      if (mine !== turn) return;
      if (session instanceof Error) return update(outcome, notice("bad", session.message));
      field.value = "";
      byId("gate").remove();
      session.addEventListener("refused", () => leaveLog("refused"));
      Object.assign(byId("forget"), { hidden: false, onclick: () => leaveLog("forgotten") });
      // Or Back would show the log to whoever has the browser next.
      addEventListener("pagehide", hideLog);
      addEventListener("pageshow", ({ persisted }) => persisted && leaveLog("forgotten"));
      admit(session);
    };
  });
}
