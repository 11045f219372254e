// The types of signature that a checkpoint may carry, checked with WebCrypto.
import { Reader, canVerify, concat, hex, sha256, uint64, utf8 } from "./bytes.js";
import { derSequence } from "./der.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Checkpoint, Key } from "./note.js" */

/**
 * @typedef {object} Scheme
 * @property {string} label
 * @property {string} format of the key's material
 * @property {{name: string, namedCurve?: string, hash?: string}} algorithm
 * @property {(line: Reader, c: Checkpoint, key: Key) => {message: Bytes, signature: Bytes, time?: number}} open
 *   reads a signature, and returns what it covers. The time is in milliseconds.
 */

/** @param {string} text */
const withLength = (text) => concat([utf8(text).length], utf8(text));

/** The first byte of a verifier key. */
export const keyTypes = { ed25519: 1, ecdsa: 2, cosignature: 4, rfc6962: 5, mldsa: 6 };

const onP256 = { label: "ECDSA P-256", format: "spki", algorithm: { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" } };

/** @type {Record<number, Scheme | undefined>} */
const schemes = {
  [keyTypes.ed25519]: {
    label: "Ed25519", format: "raw", algorithm: { name: "Ed25519" },
    open: (line, c) => ({ message: utf8(c.text), signature: line.take(64) }),
  },
  [keyTypes.ecdsa]: { ...onP256, open: (line, c) => ({ message: utf8(c.text), signature: rawECDSA(line.take(line.left)) }) },
  [keyTypes.cosignature]: {
    label: "Ed25519 cosignature", format: "raw", algorithm: { name: "Ed25519" },
    open(line, c) {
      const seconds = line.uint(8);
      return { message: utf8(`cosignature/v1\ntime ${seconds}\n${c.text}`), signature: line.take(64), time: seconds * 1000 };
    },
  },
  [keyTypes.rfc6962]: {
    ...onP256,
    open(line, c) {
      const time = line.uint(8);
      // The signature covers no extension line, so there may be none.
      if (line.uint(2) !== 0x0403 || c.text.split("\n").length !== 4) throw new RangeError("not an RFC 6962 tree head");
      return { message: concat([0, 1], uint64(time), uint64(c.size), c.root), signature: rawECDSA(line.prefixed(2)), time };
    },
  },
  [keyTypes.mldsa]: {
    label: "ML-DSA-44", format: "raw-public", algorithm: { name: "ML-DSA-44" },
    open(line, c, key) {
      const seconds = line.uint(8);
      const message = concat(utf8("subtree/v1\n\0"), withLength(key.name), uint64(seconds), withLength(c.origin), uint64(0), uint64(c.size), c.root);
      return { message, signature: line.take(2420), time: seconds * 1000 };
    },
  },
};

/**
 * WebCrypto takes r and s side by side, where a note has a DER sequence.
 * @param {Bytes} der
 */
function rawECDSA(der) {
  return concat(...derSequence(der).map(({ tag, body }) => {
    if (tag !== 2) throw new RangeError("not an integer");
    const digits = body[0] === 0 ? body.subarray(1) : body;
    return concat(new Uint8Array(32 - digits.length), digits);
  }));
}

/** @param {Key} key */
export const schemeLabel = (key) => schemes[key.type]?.label ?? `type ${key.type}`;

/**
 * Returns the ID that belongs to a key's name and material.
 * @param {{name: string, type: number, material: Bytes}} key
 */
export async function keyID({ name, type, material }) {
  const hashed = type === keyTypes.ecdsa ? material : concat(utf8(name + "\n"), [type], type === keyTypes.rfc6962 ? await sha256(material) : material);
  return hex(await sha256(hashed)).slice(0, 8);
}

/**
 * @param {Key} key
 * @param {Bytes} signed what follows the key's ID in its line
 * @param {Checkpoint} checkpoint
 * @returns {Promise<{state: "valid" | "invalid" | "unchecked", time?: number}>}
 */
export async function checkSignature(key, signed, checkpoint) {
  const scheme = schemes[key.type];
  if (!scheme || !canVerify) return { state: "unchecked" };
  let publicKey;
  try {
    publicKey = await crypto.subtle.importKey(/** @type {"raw"} */ (scheme.format), key.material, scheme.algorithm, false, ["verify"]);
  } catch (error) {
    // A DataError is the key's fault. Any other means that the browser lacks the scheme.
    return { state: error instanceof DOMException && error.name === "DataError" ? "invalid" : "unchecked" };
  }
  try {
    const line = new Reader(signed);
    const { message, signature, time } = scheme.open(line, checkpoint, key);
    const valid = line.left === 0 && await crypto.subtle.verify(scheme.algorithm, publicKey, signature, message);
    return valid ? { state: "valid", time } : { state: "invalid" };
  } catch {
    return { state: "invalid" };
  }
}
