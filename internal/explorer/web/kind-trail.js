// Logs like those of events, whose bodies are kept apart so that they can be erased (docs/reference/trail.md).
import { latin1 } from "./bytes.js";
import { attributedKind, attributedTerms } from "./kind-events.js";
import { cutTrailLeaf, readTrailEntry } from "./trail-leaf.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Kind } from "./kind.js" */
/** @import { Terms } from "./terms.js" */

const maxTrailBodyBytes = 1 << 20;
const trailStart = "kiln-trail/";

/**
 * An entry whose body is gone has none. A reason gives none either, as it is prose, and would leave searches undecided.
 * @type {(leaf: Bytes, listed: string[]) => Terms}
 */
function trailTerms(leaf, listed) {
  const entry = readTrailEntry(leaf);
  if (entry && !entry.opened) return { terms: [], unread: [] };
  return attributedTerms(entry, entry && !entry.leaf.removes ? entry.body : new Uint8Array(), listed);
}

/** @type {Kind} */
export const trailKind = {
  ...attributedKind("trail", readTrailEntry, trailTerms, maxTrailBodyBytes),
  title: "a trail",
  prompt: "Paste an entry's body or a SHA-256, or drop a file",
  removable: true,
  hashed: (leaf) => leaf.subarray(0, cutTrailLeaf(leaf)?.length),
  recognizes: (leaf) => latin1(leaf.subarray(0, trailStart.length)) === trailStart,
};
