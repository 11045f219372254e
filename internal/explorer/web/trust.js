// Which keys are trusted, and what they make of a checkpoint.
import { about } from "./about.js";
import { CheckFailed } from "./bytes.js";
import { checkKindLine, isKindLine } from "./kind-line.js";
import { parseKey, shortKey } from "./note.js";
import { checkSignature } from "./signature.js";
/** @import { Kind } from "./kind.js" */
/** @import { Checkpoint, Key } from "./note.js" */

/**
 * @typedef {"pinned" | "log" | "retired" | "witness" | "unknown"} Role
 * @typedef {{name: string, id: string, role: Role, key?: Key, state: "valid" | "invalid" | "unchecked" | "absent", time?: number,
 *   kindLine?: Kind | "invalid" | "absent"}} Signer
 */

/**
 * The log's status names witnesses as its policy does, and this page by their keys.
 * @param {string} policyName
 */
export function witnessKeyName(policyName) {
  const key = about.witnesses?.[about.witness_names?.indexOf(policyName) ?? -1];
  return key ? parseKey(key).name : policyName;
}

/**
 * Returns every known key with the state of its signature, then the lines of unknown keys.
 * @param {Checkpoint} checkpoint
 * @param {string} pin
 * @returns {Promise<Signer[]>}
 */
export async function listSigners(checkpoint, pin) {
  /** @type {[Role, string[] | null | undefined][]} */
  const groups = [["pinned", pin ? pin.split("\n") : []], ["log", about.keys], ["retired", about.retired_keys], ["witness", about.witnesses]];
  /** @type {Signer[]} */
  const signers = [];
  for (const [role, keys] of groups) {
    for (const key of (keys ?? []).map(parseKey)) {
      if (signers.some((s) => s.key?.encoded === key.encoded)) continue;
      const lines = checkpoint.lines.filter((line) => shortKey(line) === shortKey(key));
      const results = await Promise.all(lines.map((line) => checkSignature(key, line.signature, checkpoint)));
      const result = results.find((r) => r.state === "invalid") ?? results.at(0) ?? { state: "absent" };
      const kindLine = result.state === "valid" && role !== "witness" ? await checkKindLine(key, checkpoint) : undefined;
      signers.push({ name: key.name, id: key.id, role, key, kindLine, ...result });
    }
  }
  for (const { name, id } of checkpoint.lines.filter((line) => !isKindLine(line, checkpoint))) {
    if (!signers.some((s) => s.name === name && s.id === id)) signers.push({ name, id, role: "unknown", state: "unchecked" });
  }
  return signers;
}

/**
 * Returns the signers whose word counts: with a pin, only its keys for this origin.
 * @type {(checkpoint: Checkpoint, signers: Signer[]) => Signer[]}
 */
export function ownSigners(checkpoint, signers) {
  const pinned = signers.filter((s) => s.role === "pinned");
  return pinned.length > 0 ? pinned.filter((s) => s.name === checkpoint.origin) : signers.filter((s) => s.role === "log");
}

/**
 * Returns the kind that every trusted key which signed the checkpoint gives the log, or null.
 * @type {(checkpoint: Checkpoint, signers: Signer[]) => Kind | null}
 */
export function signedKind(checkpoint, signers) {
  const [first, ...others] = ownSigners(checkpoint, signers).filter((s) => s.state === "valid").map((s) => s.kindLine);
  return typeof first === "object" && others.every((other) => other === first) ? first : null;
}

/**
 * Returns the signer that vouches for a checkpoint, or why it must be rejected,
 * or null if there is no key that this browser can check. With a pin, any one
 * of its keys will do, and no other.
 * @param {Checkpoint} checkpoint
 * @param {Signer[]} signers
 */
export function trustedSigner(checkpoint, signers) {
  const pinned = signers.filter((s) => s.role === "pinned");
  const reject = (/** @type {string} */ why) => new CheckFailed(why, [checkpoint.note]);
  const own = ownSigners(checkpoint, signers);
  if (pinned.length > 0 && own.length === 0) return reject(`The checkpoint is for ${checkpoint.origin}, but the key that you pinned is for ${pinned[0].name}.`);
  if (pinned.length === 0 && about.origin && checkpoint.origin !== about.origin) {
    return reject(`The checkpoint is for ${checkpoint.origin}, but this page is for ${about.origin}.`);
  }
  const forged = signers.find((s) => s.state === "invalid");
  if (forged) return reject(`The checkpoint's signature by ${shortKey(forged)} is not valid.`);
  const forgedKind = signers.find((s) => s.kindLine === "invalid");
  if (forgedKind) return reject(`The line in which ${shortKey(forgedKind)} signs the log's kind is not valid.`);
  if (pinned.length > 0 && own.every((s) => s.state === "absent")) {
    const retired = own.some((s) => about.retired_keys?.includes(s.key?.encoded ?? ""));
    return reject(`The checkpoint is not signed by the key that you pinned, ${own.map(shortKey).join(" or ")}. ` +
      (retired ? "The log says that it has retired that key: ask its operator for the new one." : "This may not be the log that you think it is."));
  }
  if (own.length > 0 && own.every((s) => s.state === "absent")) {
    return reject("The checkpoint is not signed by any of the log's keys. If they have just changed, reload the page.");
  }
  return own.find((s) => s.state === "valid") ?? null;
}
