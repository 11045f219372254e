// One term of a question: how it is read, and whether an entry meets it (docs/reference/search-format.md).
import { asText, byteString, fromLatin1 } from "./bytes.js";
import { isExact, matchesPattern, parsePattern, patternText } from "./pattern.js";
import { isFieldName, lowerASCII } from "./terms.js";
/** @import { Pattern } from "./pattern.js" */
/** @import { LeafTerms, Schema, Term } from "./terms.js" */

/**
 * Its values are byte strings.
 * @typedef {object} Condition
 * @property {string} field
 * @property {Pattern} value
 * @property {string[]} also other values that match
 * @property {string[]} maybe values that leave an entry undecided
 * @property {string} [implied] a value that every entry which matches the pattern has
 * @property {string} [short] why the answer may lack what the visitor is looking for
 *
 * @typedef {"match" | "undecided" | "miss"} Verdict
 */

/** A BadQuestion is one that no log of the kind could answer. */
export class BadQuestion extends Error {}

/**
 * Reads field=value as a visitor typed it. The field needn't be indexed.
 * @type {(schema: Schema, typed: string) => Condition}
 */
export function parseCondition(schema, typed) {
  const [field] = typed.split("=", 1), { rules, listed } = schema;
  if (field === typed || !isFieldName(field)) throw new BadQuestion(`“${typed.slice(0, 120)}” isn't a term. Choose a field, or write field=value.`);
  if (!rules.listable && !schema.has(field)) throw new BadQuestion(`This kind of log has no field “${field}”. It has ${rules.fields.map(({ name }) => name).join(", ")}.`);
  const condition = { field, value: parsePattern(byteString(typed.slice(field.length + 1))), also: [], maybe: [] };
  try {
    return { ...condition, ...schema.field(field).interpret?.(condition) };
  } catch (error) {
    // A log that lists one of the kind's own fields means its JSON, which may hold anything.
    if (listed.includes(field)) return condition;
    throw new BadQuestion(/** @type {Error} */ (error).message);
  }
}

/** @param {Condition} condition */
export const conditionText = ({ field, value }) => `${field}=${asText(fromLatin1(patternText(value)))}`;

/**
 * Returns the interpret of a field that holds a hash in lower-case hex.
 * @type {(bits: number) => (typed: Condition) => {value: Pattern}}
 */
export const interpretHash = (bits) => (typed) => {
  // A log that lists the field takes a value that is refused here, and it is folded all the same.
  const value = typed.value = typed.value.map(lowerASCII);
  value[0] = value[0].replace(new RegExp(`^sha${bits}:`), "");
  if (isExact(value) && (value[0].length !== bits / 4 || /[^0-9a-f]/.test(value[0]))) {
    throw new Error(`A SHA-${bits} is ${bits / 4} hex digits. Give all of them, or end with *.`);
  }
  return { value };
};

/**
 * Returns the terms of which the index gives one to every entry that meets a condition, or may,
 * unless that entry is unread. There are none if the index can't answer the condition.
 * @type {(schema: Schema, condition: Condition) => Term[]}
 */
export function indexTerms(schema, { field, value, also, maybe, implied }) {
  const values = isExact(value) ? [value[0], ...also, ...maybe] : implied ? [implied] : [];
  return schema.has(field) ? values.map((value) => ({ field, value })) : [];
}

/** @type {(found: LeafTerms, condition: Condition) => Verdict} */
function judgeCondition(found, { field, value: pattern, also, maybe }) {
  const values = found.values(field), certain = values.filter((value) => !maybe.includes(value));
  if (certain.some((value) => matchesPattern(pattern, value) || also.includes(value))) return "match";
  const hidden = found.gaps(field).some(({ text }) => text === undefined || pattern.every((part) => text.includes(part)));
  return hidden || certain.length < values.length ? "undecided" : "miss";
}

/**
 * Returns an entry's worst verdict on some conditions.
 * @type {(found: LeafTerms, conditions: Condition[]) => Verdict}
 */
export function judgeConditions(found, conditions) {
  const verdicts = conditions.map((condition) => judgeCondition(found, condition));
  return verdicts.includes("miss") ? "miss" : verdicts.includes("undecided") ? "undecided" : "match";
}
