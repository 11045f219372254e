// The terms of an entry (docs/reference/search-format.md). A value may be any bytes, so it is
// held as a byte string: one character for each byte.
import { concat, fromLatin1, hex, sha256, utf8 } from "./bytes.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Condition } from "./condition.js" */

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} means
 * @property {string} [caveat] goes with every answer
 * @property {boolean} [inJSON] whether a key of JSON with this name gives terms too, and may be listed
 * @property {(typed: Condition) => Partial<Condition>} [interpret] spells a condition as entries have it, or throws if none can meet it
 *
 * The term of a path of JSON counts for each indexed field above it too.
 * @typedef {{field: string, value: string}} Term
 *
 * A field that may have values which can't be read. text, if given, holds any such value as it is.
 * @typedef {{field: string, text?: string}} Unread
 * @typedef {{terms: Term[], unread: Unread[]}} Terms
 *
 * @typedef {object} Rules
 * @property {string} kind the name that a statement gives
 * @property {Field[]} fields the kind's own
 * @property {boolean} listable whether a log may list fields of JSON besides
 * @property {(leaf: Bytes, listed: string[]) => Terms | Promise<Terms>} terms
 */

export const maxFieldBytes = 100;
const termKeyBytes = 12;

/** @param {string} name */
export const isFieldName = (name) => /^[^=\p{Cc}]+$/u.test(name) && utf8(name).length <= maxFieldBytes;

/** @type {(path: string, field: string) => boolean} */
export const isWithin = (path, field) => path.startsWith(field) && (path.length === field.length || path[field.length] === ".");

/** @type {(...fields: string[]) => Unread[]} */
export const unreadIn = (...fields) => fields.map((field) => ({ field }));

/** @param {string} text */
export const lowerASCII = (text) => text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());

/**
 * Returns a term's key, in hex.
 * @param {Term} term
 */
export const termKey = async ({ field, value }) => hex((await sha256(concat(utf8(field + "="), fromLatin1(value)))).subarray(0, termKeyBytes));

/** A Schema is a kind's own fields, and some listed ones. */
export class Schema {
  /**
   * @param {Rules} rules
   * @param {string[]} listed
   */
  constructor(rules, listed) {
    this.rules = rules;
    this.listed = listed;
  }

  /** All the fields, the listed ones first. */
  get fields() {
    return [...new Set([...this.listed, ...this.rules.fields.map(({ name }) => name)])].map((name) => this.field(name));
  }

  /** @type {(name: string) => Field} */
  field(name) {
    return this.rules.fields.find((field) => field.name === name) ?? { name, means: "that field of a JSON entry, or any value below it", inJSON: true };
  }

  /** @param {string} name */
  mayList(name) {
    return this.rules.listable && this.field(name).inJSON === true;
  }

  /**
   * Reports whether a field has the values of the paths below it. One that a header gives
   * never does, or a body could pass for another writer's.
   * @param {string} name
   */
  covers(name) {
    return this.listed.some((listed) => isWithin(name, listed)) || this.rules.fields.some((own) => own.inJSON && isWithin(name, own.name));
  }

  /** @param {string} name */
  has(name) {
    return this.covers(name) || this.rules.fields.some((own) => own.name === name);
  }

  /**
   * Returns a schema that reads some more paths of JSON. No index is built by it.
   * @param {string[]} names
   */
  with(names) {
    return new Schema(this.rules, [...this.listed, ...names.filter((name) => this.mayList(name) && !this.covers(name))]);
  }

  /** @param {Bytes} leaf */
  async read(leaf) {
    return new LeafTerms(this, await this.rules.terms(leaf, this.listed));
  }
}

/** All that a schema finds in one leaf. The index's cap on terms doesn't apply, as the entry itself decides. */
export class LeafTerms {
  #schema;
  #found;

  /**
   * @param {Schema} schema
   * @param {Terms} found
   */
  constructor(schema, found) {
    this.#schema = schema;
    this.#found = found;
  }

  /** @type {(path: string, field: string) => boolean} */
  #counts(path, field) {
    return path === field || isWithin(path, field) && this.#schema.covers(field);
  }

  /** @param {string} field */
  values(field) {
    return this.#found.terms.filter((term) => this.#counts(term.field, field)).map((term) => term.value);
  }

  /**
   * Returns what may hide other values of a field.
   * @param {string} field
   */
  gaps(field) {
    return this.#found.unread.filter((gap) => this.#counts(gap.field, field) || this.#counts(field, gap.field));
  }

  /**
   * Yields each term under its own path, and under every indexed field above that.
   * @returns {Generator<Term>}
   */
  *[Symbol.iterator]() {
    for (let { field, value } of this.#found.terms) {
      do yield { field, value };
      while (field.includes(".") && this.#schema.covers((field = field.slice(0, field.lastIndexOf(".")))));
    }
  }
}
