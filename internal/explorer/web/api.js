// The write side. Its answers are only hints: callers check them against the tree.
import { reader, writeBase } from "./about.js";
import { hex } from "./bytes.js";
import { bearer, describeAnswer, fieldsOf, readOnlyStatuses, request, sleep } from "./http.js";
import { readBase } from "./place.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Answer } from "./http.js" */

/**
 * @typedef {{token: string, keyFor: (body: Bytes) => string, signal: AbortSignal}} Attempt
 * @typedef {{state: string, size: number, reason: string, problem: string, missingWitnesses: string[], sealed: boolean, bodies: BodiesStatus | null}} Status
 *
 * What a trail says of its retention. Times are in milliseconds since 1970, or NaN for none.
 * @typedef {{hold: boolean, retention: string, keptFrom: number, expiresBelow: number, expiresAt: number,
 *   waiting: string, waitingUntil: number, unfinishedSeconds: number}} BodiesStatus
 */

/** How many times a ticket is asked for, a second apart. */
const ticketPolls = 120;

/** A Doubt holds back an add that the visitor may not mean. */
export class Doubt extends Error {}

/** An Unanswered is a write that the log may have taken. */
export class Unanswered extends Error {
  /** @param {string} what happened */
  constructor(what) {
    super(`${what} The entry may be logged. Press Add again to learn its index: that can't log it twice.`);
  }
}

/** A Refused is a write that the log didn't take. */
export class Refused extends Error {
  /** @param {Answer} answer */
  constructor(answer) {
    super(describeAnswer(answer));
    this.status = answer.status;
  }
}

/** @type {(route: string, signal?: AbortSignal) => Promise<Answer>} */
const askAsReader = (route, signal) => reader?.ask(route, signal) ?? request(writeBase + route, { cache: "no-store", signal });

/** @type {(fields: Record<string, unknown>) => BodiesStatus} */
const readBodiesStatus = (fields) => ({
  hold: fields.hold === true, retention: String(fields.retention ?? ""), keptFrom: Number(fields.kept_from ?? 0),
  expiresBelow: Number(fields.expires_below ?? 0), expiresAt: Date.parse(String(fields.expires_at)),
  waiting: String(fields.waiting ?? ""), waitingUntil: Date.parse(String(fields.waiting_until)), unfinishedSeconds: Number(fields.unfinished_seconds ?? 0),
});

/**
 * Returns the log's status, or null if the write side gives none.
 * @returns {Promise<Status | null>}
 */
export async function fetchStatus() {
  const answer = await askAsReader("status").catch(() => null);
  const { state, size, reason, problem, missing_witnesses: missing, sealed, bodies } = answer?.status === 200 ? fieldsOf(answer) : {};
  if (typeof state !== "string") return null;
  return {
    state, size: Number(size ?? 0), reason: String(reason ?? ""), problem: String(problem ?? ""),
    missingWitnesses: Array.isArray(missing) ? missing.map(String) : [], sealed: sealed === true, bodies: bodies ? readBodiesStatus(Object(bodies)) : null,
  };
}

/** Returns the final size that log.json gives, or null. A seal changes that file, and not the copy in this page. */
export async function fetchSealedSize() {
  const answer = await (reader?.ask("log.json") ?? request(readBase + "log.json", { cache: "no-cache" })).catch(() => null);
  const size = answer?.status === 200 ? fieldsOf(answer).sealed_size : null;
  return typeof size === "number" ? size : null;
}

/**
 * Returns the index that the log names for a leaf hash, or null if it names
 * none, keeps no index or can't be asked.
 * @param {Bytes} hash
 * @param {AbortSignal} signal
 */
export async function lookUp(hash, signal) {
  const answer = await askAsReader("lookup/" + hex(hash), signal).catch(() => null);
  signal.throwIfAborted();
  const index = answer?.status === 200 ? fieldsOf(answer).index : null;
  return typeof index === "number" ? index : null;
}

/**
 * Asks for a ticket until it is published. The log has stored it, so a request
 * that fails settles nothing.
 * @param {string} ticket
 * @param {Attempt} attempt
 */
async function followTicket(ticket, { token, signal }) {
  // In a private log, a ticket answers only to its own writer.
  const headers = bearer(reader ? token : "");
  for (let polls = 0; polls < ticketPolls; polls++) {
    await sleep(1000);
    signal.throwIfAborted();
    const answer = await request(writeBase + "tickets/" + ticket, { headers, cache: "no-store", signal }).catch(() => null);
    if (answer && [401, 404, 410].includes(answer.status)) throw new Unanswered(describeAnswer(answer));
    const { indexes } = answer?.status === 200 ? fieldsOf(answer) : {};
    if (Array.isArray(indexes)) return { index: indexes[0] };
  }
  throw new Unanswered(`The log has queued ticket ${ticket}, but hasn't published it yet.`);
}

/**
 * Posts to a route, and returns its answer, or its ticket's if the log is slow.
 * @param {string} route
 * @param {string} type
 * @param {Bytes} body
 * @param {Attempt} attempt
 * @returns {Promise<Record<string, unknown>>}
 */
export async function submit(route, type, body, attempt) {
  const { token, keyFor, signal } = attempt;
  const headers = { "Content-Type": type, Accept: "application/json", "Idempotency-Key": keyFor(body), ...bearer(token) };
  const answer = await request(writeBase + route, { method: "POST", headers, body, signal }).catch(() => null);
  if (!answer) throw new Unanswered("No whole answer came from the log.");
  if (answer.status === 200) return fieldsOf(answer);
  const ticket = /tickets\/([\w-]+)$/.exec(answer.headers.get("Location") ?? "")?.[1];
  if (ticket) return followTicket(ticket, attempt);
  const refused = Math.floor(answer.status / 100) === 4 || readOnlyStatuses.includes(answer.status);
  throw refused ? new Refused(answer) : new Unanswered(describeAnswer(answer));
}
