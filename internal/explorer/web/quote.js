// Untrusted text, spelled as the kiln command prints it.
import { asText, byteString, fromLatin1 } from "./bytes.js";

/** In a byte string: what may be one character of UTF-8, or else one byte. */
const utf8Sequence = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[^ -~]/g;

/** @type {Record<string, string | undefined>} */
const namedEscapes = { "\x07": "\\a", "\b": "\\b", "\f": "\\f", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\v": "\\v" };

/** @type {(prefix: string, digits: number, character: string) => string} */
const codeEscape = (prefix, digits, character) => prefix + character.codePointAt(0)?.toString(16).padStart(digits, "0");

/**
 * Turns control characters, invisible ones and bytes that aren't UTF-8 into Go's escapes.
 * @param {string} bytes a byte string
 */
export const goEscape = (bytes) => bytes.replace(utf8Sequence, (sequence) => {
  const character = asText(fromLatin1(sequence));
  if (character === null || character < "\x80") return Array.from(sequence, (byte) => namedEscapes[byte] ?? codeEscape("\\x", 2, byte)).join("");
  if (/[\p{L}\p{M}\p{N}\p{P}\p{S}]/u.test(character)) return character;
  return character.length === 1 ? codeEscape("\\u", 4, character) : codeEscape("\\U", 8, character);
});

/** @param {string} bytes a byte string */
export const goQuote = (bytes) => `"${goEscape(bytes.replace(/["\\]/g, "\\$&"))}"`;

/**
 * Quotes a writer's text if it has an escape or a separator, so that it can't pass for another part of a description.
 * @type {(text: string, separators: RegExp) => string}
 */
export function quoteIfOdd(text, separators) {
  const quoted = goQuote(byteString(text));
  return quoted.slice(1, -1) !== text || separators.test(text) ? quoted : text;
}
