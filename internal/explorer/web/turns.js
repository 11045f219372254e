// Long work that lets the page answer the visitor meanwhile.
import { sleep } from "./http.js";

/** How long to work before the page gets a turn, in milliseconds. */
const workSlice = 30;

/** Returns a function to await between pieces of work. */
export function takingTurns() {
  let since = performance.now();
  return async () => {
    // A hidden page has nobody to answer, and its timers may fire only once a minute.
    if (document.hidden || performance.now() - since < workSlice) return;
    await sleep(0);
    since = performance.now();
  };
}
