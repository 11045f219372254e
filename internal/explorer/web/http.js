// Requests, each bounded in time and size.
import { asText, concat, orElse } from "./bytes.js";
/** @import { Bytes } from "./bytes.js" */

/** Longer than the write side keeps a writer waiting. */
const requestTimeout = 40_000;

/** @typedef {{status: number, headers: Headers, body: Bytes}} Answer */

/**
 * @param {string} url
 * @param {RequestInit} init
 * @param {number} limit the most bytes to accept
 * @returns {Promise<Answer>}
 */
export async function request(url, init, limit = 1 << 20) {
  // A query may hold a pass, which no message should show.
  const [address] = url.split("?"), chunks = [];
  const controller = new AbortController();
  init.signal?.throwIfAborted();
  init.signal?.addEventListener("abort", () => controller.abort());
  setTimeout(() => controller.abort(), requestTimeout);
  const unreachable = (/** @type {unknown} */ cause) => Promise.reject(new Error(`${address} can't be reached.`, { cause }));
  const response = await fetch(url, { ...init, signal: controller.signal }).catch(unreachable);
  const reader = response.body?.getReader();
  for (let size = 0; reader; ) {
    const { value } = await reader.read().catch(unreachable);
    if (!value) break;
    if ((size += value.length) > limit) {
      await reader.cancel();
      throw new Error(`${address} is longer than the limit of ${limit} bytes.`);
    }
    chunks.push(value);
  }
  return { status: response.status, headers: response.headers, body: concat(...chunks) };
}

/**
 * Returns an answer's JSON object, or an empty one if it has none.
 * @param {Answer} answer
 * @returns {Record<string, unknown>}
 */
export const fieldsOf = (answer) => orElse({}, () => Object(JSON.parse(asText(answer.body) ?? "")));

/** What a server of plain files answers to a POST. */
export const readOnlyStatuses = [403, 404, 405, 501];

/** @param {Answer} answer */
export function describeAnswer(answer) {
  const { status } = answer, { detail } = fieldsOf(answer);
  if (typeof detail === "string") return `The log answered ${status}: ${detail}.`;
  if (status === 429) return "The server answered 429: it has too many requests. Wait a moment, and try again.";
  return `The server answered ${status}.` + (readOnlyStatuses.includes(status) ? " It may hold only a read-only copy of the log." : "");
}

/** The log's own words for a token that it refuses are meant for a program's author. */
export const tokenAdvice = "Check that you pasted all of it and that it hasn't expired, or ask the log's operator for a new one.";

/**
 * Returns the header that carries a token, or none for "".
 * @param {string} token
 * @returns {Record<string, string>}
 */
export function bearer(token) {
  if (/[^!-~]/.test(token)) throw new Error("A token has no spaces or accents. Paste it again.");
  return token ? { Authorization: "Bearer " + token } : {};
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
