// What a visitor asks the search box: some terms, and a range of time.
import { BadQuestion } from "./condition.js";

/**
 * A question as it was typed, and as the page's address holds it. With scan, the index is left unread.
 * @typedef {{text: string, since: string, until: string, scan: boolean}} Asked
 *
 * since is the first time in the range and until the first after it, in milliseconds since 1970. Each is null for no bound.
 * @typedef {{terms: string[], since: number | null, until: number | null}} Question
 */

const maxQuestionTerms = 15;

/** A word of a shell's, in which a backslash is left for the pattern. */
const quotedWord = /(?:[^\s"']|"[^"]*"|'[^']*')+/g;

/** One term whose value isn't quoted, and in which no later word could be another term. */
const loneTerm = /^[^\s"'=]+=(?!["'])\S*(?:\s[^=]*)?$/;

/**
 * Splits the box's text into terms. Quotes work as in a shell, but a lone term needs none.
 * @param {string} text
 */
export function splitTerms(text) {
  if (loneTerm.test(text.trim())) return [text.trim()];
  if (text.replace(quotedWord, "").trim()) throw new BadQuestion(`A quote isn't closed. Put a value that has one inside the other kind, as in user="o'brien".`);
  const terms = (text.match(quotedWord) ?? []).map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
  const stray = terms.find((term) => !term.includes("="));
  if (stray !== undefined) throw new BadQuestion(`“${stray.slice(0, 120)}” isn't a term. Write field=value, and put a value that has spaces in quotes, as in name="two words".`);
  return terms;
}

/**
 * Writes a term so that splitTerms reads it back, beside any others.
 * @param {string} term
 */
export const quoteTerm = (term) => term.replace(/^([^\s"'=]+=)?([^]*)$/, (_, field = "", value) =>
  (/[\s"']/.test(value) ? `${field}"${value.replaceAll('"', `"'"'"`)}"` : term));

const timeForm = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?:(:\d\d)(?:\.(\d+))?)? ?(?:Z|UTC|([+-]\d\d:\d\d))?)?$/;

/**
 * Reads a date, or a date and a time, in UTC unless it has a zone.
 * @param {string} typed
 */
function parseBound(typed) {
  if (!typed.trim()) return null;
  const [, date, minutes = "00:00", seconds = ":00", fraction = "", zone = "Z"] = timeForm.exec(typed.trim().toUpperCase()) ?? [];
  const local = `${date}T${minutes}${seconds}`;
  // Logged times have no finer part than a millisecond, so rounding up cuts them as the typed time does.
  const time = Date.parse(local + zone) + Number(fraction.padEnd(3, "0").slice(0, 3)) + Number(/[1-9]/.test(fraction.slice(3)));
  // Date.parse would take February 30 for a day of March.
  if (time >= 0 && new Date(local + "Z").toJSON()?.startsWith(local)) return time;
  throw new BadQuestion(`“${typed.slice(0, 120)}” isn't a time from 1970 on. Write a date such as 2027-01-15, or a time such as 2027-01-15 09:30. Both are in UTC.`);
}

/** @type {(asked: Asked) => Question} */
export function parseQuestion({ text, since, until }) {
  const question = { terms: splitTerms(text), since: parseBound(since), until: parseBound(until) };
  if (question.terms.length === 0 && !isTimed(question)) throw new BadQuestion("Choose a field, or write a term in the form field=value.");
  if (question.terms.length > maxQuestionTerms) throw new BadQuestion(`${question.terms.length} terms are over the limit of ${maxQuestionTerms}. Give fewer.`);
  if ((question.until ?? Infinity) <= (question.since ?? -1)) {
    throw new BadQuestion("The end of the range must be after its start. It is the first time that is left out, so for a whole day give the next one.");
  }
  return question;
}

/** @param {Question} question */
export const isTimed = ({ since, until }) => since !== null || until !== null;

/** @type {(question: Question, time: number) => boolean} */
export const coversTime = ({ since, until }, time) => time >= (since ?? 0) && time < (until ?? Infinity);

/**
 * Writes one end of a range of time in RFC 3339.
 * @param {number} time
 */
export const boundText = (time) => new Date(time).toJSON().replace(".000Z", "Z");

/**
 * Puts the range in words that can follow "entries", or returns "" if there is none.
 * @param {Question} question
 */
export function periodText({ since, until }) {
  const [from, to] = [since, until].map((time) => (time === null ? "" : boundText(time)));
  return from && to ? `logged between ${from} and ${to}` : from ? `logged from ${from} on` : to && `logged before ${to}`;
}
