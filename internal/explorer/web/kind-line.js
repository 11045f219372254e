// The signature line in which a log's key says which kind of log it is (docs/reference/events-format.md).
import { base64, concat, equal, hex, sha256, utf8 } from "./bytes.js";
import { signedKinds } from "./kind.js";
import { checkSignature } from "./signature.js";
/** @import { Kind } from "./kind.js" */
/** @import { Checkpoint, Key, SignatureLine } from "./note.js" */

const kindLabel = "kiln-kind/v1";

/** @param {Kind} kind */
const kindPrefix = ({ rules }) => concat([rules.kind.length], utf8(rules.kind));

/** @param {SignatureLine} line */
const kindInLine = ({ signature }) => signedKinds.find((kind) => equal(signature.subarray(0, kindPrefix(kind).length), kindPrefix(kind)));

/**
 * Goes by a line's form, as its ID means nothing without the key, or without WebCrypto.
 * @type {(line: SignatureLine, checkpoint: Checkpoint) => boolean}
 */
export const isKindLine = (line, { origin }) => line.name === origin && kindInLine(line) !== undefined;

/**
 * @param {Key} key one whose usual signature this browser has checked
 * @param {Checkpoint} checkpoint
 * @returns {Promise<Kind | "invalid" | "absent">}
 */
export async function checkKindLine(key, checkpoint) {
  const id = hex(await sha256(concat(utf8(key.name + "\n"), [0xff], utf8(kindLabel), [key.type], key.material))).slice(0, 8);
  const line = checkpoint.lines.find((line) => line.name === key.name && line.id === id), kind = line && kindInLine(line);
  if (!line || !kind || !isKindLine(line, checkpoint)) return "absent";
  const origin = `${kindLabel} ${kind.rules.kind} ${hex(await sha256(utf8(checkpoint.origin)))}`;
  const text = `${origin}\n${checkpoint.size}\n${base64(checkpoint.root)}\n`;
  const { state } = await checkSignature(key, line.signature.subarray(kindPrefix(kind).length), { ...checkpoint, origin, text });
  return state === "valid" ? kind : "invalid";
}
