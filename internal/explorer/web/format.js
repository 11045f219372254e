// Numbers, times and entries as people read them.
import { asText, hex, orElse } from "./bytes.js";
/** @import { Bytes } from "./bytes.js" */

/** Indentation stops here, or deep nesting would take quadratic room. */
const maxIndent = 24;

/** Runs of characters that are invisible or reorder their neighbours, but for tab and newline. */
export const unseenRuns = /((?:(?![\t\n])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])+)/u;

/** @param {string} run */
export const codePoints = (run) => Array.from(run, (c) => "U+" + c.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")).join(" ");

/**
 * Returns a text as the page shows it, and so as a visitor would copy it.
 * @param {string} text
 */
export const asShown = (text) => text.split(unseenRuns).map((run, i) => (i % 2 ? codePoints(run) : run)).join("");

/** @param {number} n */
export const grouped = (n) => n.toLocaleString("en-US");

/** @type {(n: number, one: string, many?: string) => string} */
export const counted = (n, one, many = one + "s") => `${grouped(n)} ${n === 1 ? one : many}`;

/** @param {number} ms since 1970 */
export function utcTime(ms) {
  const date = new Date(ms);
  return isNaN(date.getTime()) ? "an impossible time" : date.toISOString().replace("T", " ").replace(/\.\d+Z/, " UTC");
}

/**
 * Returns an entry's text, or null if it is better shown as hex.
 * @param {Bytes} bytes
 */
export const readable = (bytes) => (bytes.includes(0) ? null : asText(bytes));

/** @param {string} text */
const isJSON = (text) => /^\s*[[{]/.test(text) && orElse(false, () => Boolean(JSON.parse(text)));

/**
 * Drops the space between the tokens of a JSON object or array, or returns null for anything else.
 * @param {string} text
 */
export const compactJSON = (text) => (isJSON(text) ? text.replace(/("[^"\\]*(?:\\.[^"\\]*)*")|\s+/g, "$1") : null);

/**
 * Indents JSON token by token, so that large numbers, escapes and repeated keys
 * stay as they were logged. It returns null for anything but an object or array.
 * @param {string} text
 */
export function indentJSON(text) {
  if (!isJSON(text)) return null;
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.min(depth, maxIndent));
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    switch (token) {
      case "{": case "[": depth++; return token + newline();
      case "}": case "]": depth--; return newline() + token;
      case ",": return token + newline();
      case ":": return ": ";
      default: return token.trim();
    }
  });
}

/**
 * @param {Bytes} bytes
 * @param {number} width bytes to a line
 */
export function hexDump(bytes, width) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += width) {
    const row = bytes.subarray(at, at + width);
    const letters = Array.from(row, (b) => (b >= 0x20 && b < 0x7f ? String.fromCharCode(b) : ".")).join("");
    lines.push(`${at.toString(16).padStart(4, "0")}  ${hex(row).replace(/../g, "$& ").padEnd(3 * width)} ${letters}`);
  }
  return lines.join("\n");
}
