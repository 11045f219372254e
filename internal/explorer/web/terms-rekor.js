// The terms of a Rekor entry (docs/reference/search-format.md).
import { byteString, hex, sha256 } from "./bytes.js";
import { interpretHash } from "./condition.js";
import { readRekorEntry } from "./kind-rekor-entry.js";
import { unreadIn } from "./terms.js";
/** @import { Rules } from "./terms.js" */

/** The value of sha256 in an entry whose digest is of another type. */
const otherHash = "";

export const envelopeCaveat = "An attestation or a container image is logged under the hash of its envelope or payload, so the digest of the artifact doesn't find it. " +
  "Search by its signer's identity= or key=, or find it by its bundle.";

/**
 * Returns the field for a digest in hex.
 * @param {string} digest
 */
export const digestField = (digest) => "sha" + 4 * digest.length;

/** @type {Rules} */
export const rekorRules = {
  kind: "rekor",
  listable: false,
  fields: [
    {
      name: "sha256", means: "the SHA-256 of what was signed; an entry that was signed under another hash is undecided", caveat: envelopeCaveat,
      interpret: (typed) => ({ ...interpretHash(256)(typed), maybe: [otherHash] }),
    },
    { name: "sha384", means: "the digest of what was signed, if that is a SHA-384", caveat: envelopeCaveat, interpret: interpretHash(384) },
    { name: "sha512", means: "the digest of what was signed, if that is a SHA-512", caveat: envelopeCaveat, interpret: interpretHash(512) },
    { name: "key", means: "the SHA-256 of a signer's public key in DER", interpret: interpretHash(256) },
    { name: "identity", means: "a name that a signer's certificate claims, such as an email address; nobody has checked who issued it" },
  ],
  async terms(leaf) {
    const entry = readRekorEntry(leaf);
    if (!entry) return { terms: [], unread: unreadIn(...rekorRules.fields.map(({ name }) => name)) };
    const terms = [{ field: digestField(entry.digest), value: entry.digest }];
    if (entry.hash !== "SHA-256") terms.push({ field: "sha256", value: otherHash });
    for (const { key, identities } of entry.signers) {
      terms.push({ field: "key", value: hex(await sha256(key)) }, ...identities.map((identity) => ({ field: "identity", value: byteString(identity) })));
    }
    return { terms, unread: [] };
  },
};
