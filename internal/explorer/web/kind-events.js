// Logs that put a header before each body, to say who sent it and when (docs/reference/events-format.md).
import { asText, byteString, latin1, utf8 } from "./bytes.js";
import { bodyQuery } from "./kind-bytes-find.js";
import { addBody, bytesKind } from "./kind-bytes.js";
import { isExact } from "./pattern.js";
import { bodyTerms, bytesRules } from "./terms-bytes.js";
import { unreadIn } from "./terms.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Condition } from "./condition.js" */
/** @import { Attribution, Kind } from "./kind.js" */
/** @import { Rules, Terms } from "./terms.js" */

const maxBodyBytes = 64_000, maxWriterBytes = 128, maxIssuerBytes = 255, maxSubjectBytes = 1024;

const eventStart = "kiln-event/v1\ntime ";
const headerForm = /^kiln-event\/v1\ntime (\d{4}-.+)\n(?:writer (.+)\n(?:identity ([^ \n]+) (.*)\n)?)?\n$/;

/** @type {(value: string, limit: number) => boolean} */
const fitsALine = (value, limit) => utf8(value).length <= limit && !/[\p{Cc}\u2028\u2029]/u.test(value);

/** @type {(time: string, writer: string, issuer: string, subject: string) => boolean} */
export const isSoundHeader = (time, writer, issuer, subject) => new Date(time).toJSON() === time &&
  fitsALine(writer, maxWriterBytes) && fitsALine(issuer, maxIssuerBytes) && fitsALine(subject, maxSubjectBytes);

/**
 * Takes a header only in its one spelling, as the commands do.
 * @param {Bytes} leaf
 * @returns {Attribution | null}
 */
function readEvent(leaf) {
  const newline = 10, end = leaf.findIndex((byte, i) => byte === newline && leaf[i - 1] === newline) + 1;
  const header = leaf.subarray(0, end);
  const [, time = "", writer = "", issuer = "", subject = ""] = headerForm.exec(asText(header) ?? "") ?? [];
  const sound = isSoundHeader(time, writer, issuer, subject);
  return sound ? { header, body: leaf.subarray(end), time, writer, identity: issuer && `${issuer} ${subject}` } : null;
}

/**
 * Refuses a bare subject, which would match nothing.
 * @param {Condition} typed
 */
function checkIdentity({ value }) {
  const mayStartIssuer = !isExact(value) && /^(http|$)/.test(value[0]);
  if (!mayStartIssuer && !value[0].includes(" ")) {
    throw new Error("An identity is the issuer, a space and the subject. Put both in quotes, or start with * for any issuer.");
  }
  return {};
}

const headerFields = ["writer", "identity"];

/**
 * Returns the terms of a body and of its sender, unless the header couldn't be read.
 * @type {(header: Attribution | null, body: Bytes, listed: string[]) => Terms}
 */
export function attributedTerms(header, body, listed) {
  const { terms, unread } = bodyTerms(body, listed, headerFields);
  if (!header) return { terms, unread: [...unreadIn(...headerFields), ...unread] };
  const sender = [["writer", header.writer], ["identity", header.identity]].filter(([, value]) => value);
  return { terms: [...terms, ...sender.map(([field, value]) => ({ field, value: byteString(value) }))], unread };
}

/**
 * Returns what all the kinds with a header have in common.
 * @type {(name: string, attribution: (leaf: Bytes) => Attribution | null, terms: Rules["terms"], maxBytes: number) => Kind}
 */
export function attributedKind(name, attribution, terms, maxBytes) {
  const bodyOf = (/** @type {Bytes} */ leaf) => attribution(leaf)?.body ?? leaf;
  const fields = [
    { name: "writer", means: "the name that the log gave an event's writer" },
    { name: "identity", means: "the issuer of a writer's OIDC token, a space and its subject", interpret: checkIdentity },
    ...bytesRules.fields,
  ];
  return {
    ...bytesKind,
    maxBytes,
    attribution,
    loggedAt: (leaf) => Date.parse(attribution(leaf)?.time ?? "") || 0,
    rules: { kind: name, listable: true, fields, terms },
    summary: (leaf) => bytesKind.summary(bodyOf(leaf)),
    report: (leaf) => bytesKind.report(bodyOf(leaf)),

    async query(input) {
      // A leaf's hash covers its header, so neither the log's lookup nor the hash tiles can help.
      const { query } = await bodyQuery(input, maxBytes);
      return { ...query, compare: (leaf) => query.compare(bodyOf(leaf)) };
    },

    add: (input, attempt) => addBody(input, attempt, maxBytes, bodyOf),
  };
}

/** @type {Rules["terms"]} */
function eventTerms(leaf, listed) {
  const event = readEvent(leaf);
  return attributedTerms(event, event?.body ?? leaf, listed);
}

/** @type {Kind} */
export const eventsKind = {
  ...attributedKind("events", readEvent, eventTerms, maxBodyBytes),
  title: "an events log",
  prompt: "Paste an event's body or a SHA-256, or drop a file",
  recognizes: (leaf) => latin1(leaf.subarray(0, eventStart.length)) === eventStart,
};
