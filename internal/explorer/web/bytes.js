// Byte strings: encodings, hashing and reading.

/** @typedef {Uint8Array<ArrayBuffer>} Bytes */

/** Browsers offer WebCrypto only to HTTPS pages and to localhost. */
export const canVerify = Boolean(globalThis.crypto?.subtle);

/** A CheckFailed means that the log served something wrong, not that it was out of reach. */
export class CheckFailed extends Error {
  /**
   * @param {string} message
   * @param {string[]} evidence signed checkpoints that show the fault
   */
  constructor(message, evidence = []) {
    super(message);
    this.evidence = evidence;
  }
}

/**
 * Returns what work returns, or the fallback if it throws.
 * @type {<T, F>(fallback: F, work: () => T) => T | F}
 */
export function orElse(fallback, work) {
  try {
    return work();
  } catch {
    return fallback;
  }
}

/** @param {string} text */
export const utf8 = (text) => new TextEncoder().encode(text);

/**
 * Returns the text that the bytes spell, with any BOM, or null if they aren't UTF-8.
 * @param {Bytes} bytes
 */
export const asText = (bytes) => orElse(null, () => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes));

/** @param {Bytes} bytes */
export const hex = (bytes) => Array.from(bytes, (b) => b.toString(16).padStart(2, "0")).join("");

/** @param {string} digits */
export const fromHex = (digits) => Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16));

/** How many arguments any browser lets a call have. */
const callWidth = 8192;

/**
 * Returns a byte string: one character for each byte.
 * @param {Bytes} bytes
 */
export function latin1(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; at += callWidth) text += Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + callWidth));
  return text;
}

/** @param {string} text a byte string */
export const fromLatin1 = (text) => new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));

/**
 * Returns the byte string of a text's UTF-8.
 * @param {string} text
 */
export const byteString = (text) => (/[^\0-\x7f]/.test(text) ? latin1(utf8(text)) : text);

/** @param {Bytes} bytes */
export const base64 = (bytes) => btoa(latin1(bytes));

/**
 * Returns null unless the text is canonical base64.
 * @param {string} text
 */
export function fromBase64(text) {
  const binary = orElse(null, () => atob(text));
  return binary !== null && btoa(binary) === text ? fromLatin1(binary) : null;
}

/** @param {...ArrayLike<number>} parts */
export function concat(...parts) {
  const all = new Uint8Array(parts.reduce((n, part) => n + part.length, 0));
  let at = 0;
  for (const part of parts) {
    all.set(part, at);
    at += part.length;
  }
  return all;
}

/** @type {(a: Bytes, b: Bytes) => boolean} */
export const equal = (a, b) => a.length === b.length && a.every((byte, i) => byte === b[i]);

/** @param {number} n */
export function uint64(n) {
  const bytes = new Uint8Array(8);
  new DataView(bytes.buffer).setBigUint64(0, BigInt(n));
  return bytes;
}

/** @param {BufferSource} data */
export const sha256 = async (data) => new Uint8Array(await crypto.subtle.digest("SHA-256", data));

/** A Reader takes big-endian fields from the front of some bytes, and throws at their end. */
export class Reader {
  at = 0;

  /** @param {Bytes} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  get left() {
    return this.bytes.length - this.at;
  }

  /** @param {number} n */
  take(n) {
    if (n > this.left) throw new RangeError("it ends in the middle of a field");
    return this.bytes.subarray(this.at, (this.at += n));
  }

  /** @param {number} size in bytes */
  uint(size) {
    return this.take(size).reduce((n, byte) => n * 256 + byte, 0);
  }

  /** @param {number} size of the length that comes first */
  prefixed(size) {
    return this.take(this.uint(size));
  }
}

/**
 * Reads one item after another, until the bytes end or there are more items than limit.
 * @type {<T>(bytes: Bytes, read: (reader: Reader) => T, limit?: number) => T[]}
 */
export function readItems(bytes, read, limit = Infinity) {
  const items = [];
  for (const reader = new Reader(bytes); reader.left > 0 && items.length <= limit; ) items.push(read(reader));
  return items;
}
