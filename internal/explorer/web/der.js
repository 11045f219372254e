// The little of ASN.1 DER that certificates and ECDSA signatures need.
/** @import { Bytes } from "./bytes.js" */

/**
 * A value is strict if its length is in the shortest form. CAs have signed others.
 * @typedef {{tag: number, body: Bytes, encoded: Bytes, strict: boolean}} Value
 */

/**
 * Returns the values at the start of some bytes, and whether those are all of them.
 * @param {Bytes} bytes
 */
export function splitDER(bytes) {
  /** @type {Value[]} */
  const all = [];
  let at = 0;
  while (at + 2 <= bytes.length) {
    const tag = bytes[at], first = bytes[at + 1], width = Math.max(first - 0x80, 0), start = at + 2 + width;
    const length = width ? bytes.subarray(at + 2, start).reduce((n, byte) => n * 256 + byte, 0) : first;
    if ((tag & 0x1f) === 0x1f || first === 0x80 || width > 4 || start + length > bytes.length) break;
    const strict = !width || (length >= 0x80 && bytes[at + 2] !== 0);
    all.push({ tag, strict, body: bytes.subarray(start, start + length), encoded: bytes.subarray(at, start + length) });
    at = start + length;
  }
  return { all, whole: at === bytes.length };
}

/**
 * Returns the values that stand one after another in some bytes, or throws.
 * @param {Bytes} bytes
 */
export function derValues(bytes) {
  const { all, whole } = splitDER(bytes);
  if (!whole) throw new RangeError("it is not ASN.1");
  return all;
}

/**
 * Returns the values inside the one that the bytes hold.
 * @param {Bytes} bytes
 */
export function derSequence(bytes) {
  const values = derValues(bytes);
  if (values.length !== 1 || values[0].tag !== 0x30) throw new RangeError("it is not an ASN.1 sequence");
  return derValues(values[0].body);
}

/** Far above any OID in use. Longer ones would take quadratic time. */
const maxOIDBytes = 256;

/**
 * Returns an object identifier in dotted form.
 * @param {Value} value
 */
export function derOID({ body }) {
  if (body.length > maxOIDBytes) throw new RangeError("an OID is too long");
  const arcs = [];
  let arc = 0n;
  for (const byte of body) {
    arc = (arc << 7n) | BigInt(byte & 0x7f);
    if (byte >= 0x80) continue;
    arcs.push(arc);
    arc = 0n;
  }
  // The first two arcs share one number.
  const top = arcs[0] < 80n ? arcs[0] / 40n : 2n;
  return [top, arcs[0] - 40n * top, ...arcs.slice(1)].join(".");
}
