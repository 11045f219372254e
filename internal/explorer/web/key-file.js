// Reading the keys to pin, from any text that the kiln command takes for --key.
import { base64, concat, fromBase64, hex, orElse, sha256 } from "./bytes.js";
import { derSequence } from "./der.js";
import { kinds } from "./kind.js";
import { parseKey } from "./note.js";
import { readBase } from "./place.js";
import { keyID, keyTypes } from "./signature.js";

/**
 * A log's public key, and what was published with it.
 * @typedef {object} PublishedKey
 * @property {string} spki its SubjectPublicKeyInfo, in base64
 * @property {string} [sha256] the hash of that, in base64
 * @property {string} origin
 * @property {string[]} urls the log's, with no slash at their end
 * @property {number} ecdsaType the type of its verifier key, if it is an ECDSA key
 */

const ed25519SPKI = /^302a300506032b6570032100.{64}$/, p256SPKI = /^3059301306072a8648ce3d020106082a8648ce3d03010703420004.{128}$/;

/**
 * Returns a file's text. Windows may have saved it as UTF-16.
 * @param {File} file
 */
export async function keyFileText(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  return new TextDecoder({ fffe: "utf-16le", feff: "utf-16be" }[hex(bytes.subarray(0, 2))] ?? "utf-8").decode(bytes);
}

/**
 * Reads a public key in base64, which may be wrapped or lack its padding. It returns null for any other text.
 * @param {string} text
 */
function decodeSPKI(text) {
  const digits = text.replace(/\s/g, "").replace(/=+$/, ""), der = fromBase64(digits.padEnd(Math.ceil(digits.length / 4) * 4, "="));
  return der && orElse("", () => derSequence(der).map(({ tag }) => tag).join()) === "48,3" ? der : null;
}

/**
 * Makes a verifier key of a bare public key, which signs under the log's origin.
 * @type {(encoded: string, name: string, ecdsaType?: number) => Promise<string>}
 */
async function namedKey(encoded, name, ecdsaType = keyTypes.rfc6962) {
  const spki = decodeSPKI(encoded);
  if (!spki) throw new Error("The key is damaged, or is not a SubjectPublicKeyInfo. Copy it again.");
  if (!name) throw new Error("That key comes without its log's origin, and this page knows none. Pin a verifier key.");
  const key = ed25519SPKI.test(hex(spki)) ? { name, type: keyTypes.ed25519, material: spki.slice(-32) } : p256SPKI.test(hex(spki)) && { name, type: ecdsaType, material: spki };
  if (!key) throw new Error("The key is neither Ed25519 nor ECDSA on P-256, and this page can check no other in this form.");
  return `${name}+${await keyID(key)}+${base64(concat([key.type], key.material))}`;
}

/** @param {string} encoded */
async function checkedKey(encoded) {
  const key = parseKey(encoded);
  if (await keyID(key) !== key.id) throw new Error("The key's ID doesn't match the rest of it. Copy the whole key again.");
  return encoded;
}

/** @type {(text: string, origin: string) => Promise<string[]>} */
async function keysInJSON(text, origin) {
  const file = orElse(null, () => JSON.parse(text));
  if (!file) throw new Error("That is not valid JSON. Download it again.");
  if (Array.isArray(file.keys) && file.keys.length > 0) return Promise.all(file.keys.map(String).map(checkedKey));
  const listed = kinds.flatMap(({ publishedKeys }) => orElse([], () => publishedKeys?.(file) ?? []));
  if (listed.length === 0) throw new Error("That holds no key. JSON must be a log.json, a log.v3.json, a CT log list or a Sigstore trusted root.");
  const named = listed.filter((key) => key.origin === origin), here = listed.filter(({ urls }) => urls.includes(readBase.slice(0, -1)));
  const chosen = listed.length === 1 ? listed : named.length > 0 ? named : here;
  if (chosen.length === 0) throw new Error(`None of its ${listed.length} logs has the origin ${origin}, or this page's address.`);
  return Promise.all(chosen.map(async (key) => {
    const spki = decodeSPKI(String(key.spki));
    if (spki && key.sha256 && key.sha256 !== base64(await sha256(spki))) throw new Error("The key is not the one that its log's ID names. Download the file again.");
    return namedKey(String(key.spki), origin, key.ecdsaType);
  }));
}

/** @type {(text: string, origin: string) => Promise<string[]>} */
function keysInPEM(text, origin) {
  if (/-----BEGIN [^\n-]*PRIVATE/i.test(text)) throw new Error("That is a private key. Keep it secret, and pin the public key.");
  const blocks = [...text.matchAll(/-----BEGIN PUBLIC KEY-----([^-]*)-----END PUBLIC KEY-----/gi)];
  if (2 * blocks.length !== text.match(/-----(BEGIN|END)\b/gi)?.length) throw new Error("Each block must be a whole PUBLIC KEY. Copy the log's again, from its BEGIN line to its END line.");
  // JSON leaves a block on one line.
  return Promise.all(blocks.map(([, body]) => namedKey(body.replace(/\\[nr]/g, ""), origin)));
}

/** @type {(text: string, origin: string) => Promise<string[]>} */
async function keysIn(text, origin) {
  if (text.trim().startsWith("{")) return keysInJSON(text.trim(), origin);
  // A retired key is on a line of comment. One that is copied from JSON comes with its quotes.
  const lines = text.split(/\r\n?|\n/).map((line) => line.trim()).map((line) => (line.startsWith("#") ? "" : line.replace(/^["']+|["']+,?$/g, "")));
  const body = lines.join("\n"), keys = [];
  if (body.includes("\n{")) throw new Error("That has other text before its JSON. Leave only the JSON in it.");
  if (/-----BEGIN /i.test(body)) return keysInPEM(body, origin);
  if (decodeSPKI(body)) return [await namedKey(body, origin)];
  for (const [i, line] of lines.entries()) {
    if (!line) continue;
    keys.push(await (decodeSPKI(line) ? namedKey(line, origin) : checkedKey(line)).catch(({ message }) => {
      throw new Error(lines.length > 1 ? `Line ${i + 1}: ${message}` : message);
    }));
  }
  return keys;
}

/**
 * Makes a pin of a key, or of a file of keys. Of a file with several logs it takes one origin's.
 * @param {string} text
 * @param {string} origin
 */
export async function readPin(text, origin) {
  const keys = [...new Set(await keysIn(text, origin))];
  if (keys.length === 0) throw new Error("That holds no verifier key. Run kiln keys to get one.");
  // Keys that are all another log's are kept, so that the verdict says that this isn't it.
  const own = keys.filter((key) => parseKey(key).name === origin);
  return (own.length > 0 ? own : keys).join("\n");
}
