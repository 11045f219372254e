// A reader of a private log. Its token stays in this object, and goes only to the
// page's own origin. The read side gets a pass (docs/guides/private.md).
import { bearer, describeAnswer, fieldsOf, request, tokenAdvice } from "./http.js";
import { readBase } from "./place.js";
/** @import { Answer } from "./http.js" */

/** How long to wait after a renewal that failed. */
const renewalPause = 10_000;

/**
 * @param {string} route
 * @param {string} token or "" for none
 * @param {AbortSignal} [signal]
 */
const askOwnOrigin = (route, token, signal) => request(readBase + route, { headers: bearer(token), cache: "no-store", redirect: "error", signal });

/**
 * Says why a token that may not read was refused.
 * @param {string} token
 */
async function explainRefusal(token) {
  // A writer may have log.json. So may anyone, if anyone may write.
  const [withIt, without] = await Promise.all([askOwnOrigin("log.json", token), askOwnOrigin("log.json", "")]);
  if (withIt.status === 200 && without.status === 401) return "That is a writer's token. It can add entries, but reading takes a reader's.";
  return `The log doesn't accept that token from a reader. ${tokenAdvice}`;
}

/** A Session sends "refused" once the log stops accepting its token. */
export class Session extends EventTarget {
  /** The log's log.json. @type {unknown} */
  about;
  #token;
  #pass = { url: "", value: "", renewAt: 0, expiresAt: 0 };
  /** @type {Promise<void> | null} */
  #renewal = null;

  /** @private @param {string} token */
  constructor(token) {
    super();
    this.#token = token;
  }

  /** @param {string} token */
  static async open(token) {
    const session = new Session(token), askedAt = Date.now();
    const pass = await session.ask("pass");
    if (pass.status === 401) throw new Error(await explainRefusal(token));
    session.#keep(pass, askedAt);
    const answer = await session.ask("log.json"), about = fieldsOf(answer);
    if (answer.status === 404) throw new Error("The log accepts that token, but has published nothing yet. If that lasts, kiln status says why.");
    if (answer.status !== 200 || typeof about.origin !== "string") throw new Error(`log.json can't be read. ${describeAnswer(answer)}`);
    session.about = about;
    return session;
  }

  /**
   * Asks the write side, as the reader.
   * @param {string} route
   * @param {AbortSignal} [signal]
   */
  async ask(route, signal) {
    const answer = await askOwnOrigin(route, this.#token, signal);
    if (answer.status === 401) this.dispatchEvent(new Event("refused"));
    return answer;
  }

  /**
   * Reads one of the log's files, and leaves it in no cache.
   * @param {string} path
   * @param {number} [limit]
   */
  async file(path, limit) {
    // While the old pass lasts, a slow or failed renewal holds up nothing.
    if (Date.now() >= this.#pass.expiresAt) await this.#renew();
    else if (Date.now() >= this.#pass.renewAt) this.#renew().catch(() => {});
    const read = () => request(`${this.#pass.url}/${path}?pass=${encodeURIComponent(this.#pass.value)}`, { cache: "no-store" }, limit);
    const used = this.#pass, answer = await read();
    if (answer.status !== 401) return answer;
    // A pass ends early when kiln serve restarts, or a stack changes its key.
    if (used === this.#pass) await this.#renew();
    return read();
  }

  #renew() {
    const askedAt = Date.now();
    this.#pass.renewAt = askedAt + renewalPause;
    return (this.#renewal ??= this.ask("pass").then((answer) => this.#keep(answer, askedAt)).finally(() => (this.#renewal = null)));
  }

  /**
   * @param {Answer} answer
   * @param {number} askedAt
   */
  #keep(answer, askedAt) {
    const { url, pass, expires_in: seconds } = fieldsOf(answer);
    if (answer.status !== 200 || typeof url !== "string" || typeof pass !== "string" || typeof seconds !== "number") {
      throw new Error(`The log gave no pass to its files. ${describeAnswer(answer)}`);
    }
    const life = seconds * 1000;
    this.#pass = { url: new URL(url, readBase).href, value: pass, renewAt: askedAt + life / 2, expiresAt: askedAt + life };
  }
}
