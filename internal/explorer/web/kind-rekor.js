// Sigstore logs, whose leaves are those of Rekor v2 (docs/guides/cosign.md).
import { canVerify, equal, hex, latin1, orElse, sha256, utf8 } from "./bytes.js";
import { bytesKind } from "./kind-bytes.js";
import { readRekorEntry } from "./kind-rekor-entry.js";
import { goQuote, quoteIfOdd } from "./quote.js";
import { keyTypes } from "./signature.js";
import { bundledLeaves } from "./sigstore-bundle.js";
import { digestField, envelopeCaveat, rekorRules } from "./terms-rekor.js";
/** @import { Input, Kind } from "./kind.js" */

/** WebCrypto hashes only what is in memory. */
const maxArtifactBytes = 1 << 30;
/** A bundle holds an attestation's whole payload. */
const maxSigstoreBundleBytes = 8 << 20;

/**
 * Returns the digests that an input may stand for, in hex, and the whole leaves.
 * @param {Input} input
 */
async function rekorReadings({ text, file }) {
  if (!file) {
    // It may be a line of sha256sum's, or have its algorithm before it.
    const digest = /^(?:sha\d+:)?([0-9a-f]{64}|[0-9a-f]{96}|[0-9a-f]{128})(?:\s|$)/.exec(text.trim().toLowerCase())?.[1];
    if (!digest && !text.trim().startsWith("{")) throw new Error("That is not a digest in hex, an entry or a Sigstore bundle. To find an artifact, drop its file.");
    return { digests: digest ? [digest] : [], leaves: [utf8(text.trim()), ...await bundledLeaves(text.trim(), readRekorEntry)] };
  }
  if (file.size > maxArtifactBytes) throw new Error("This page hashes files of up to 1 GiB. Paste the digest of a larger one.");
  const bytes = new Uint8Array(await file.arrayBuffer()), digests = [];
  for (const hash of ["SHA-256", "SHA-384", "SHA-512"]) digests.push(hex(new Uint8Array(await crypto.subtle.digest(hash, bytes))));
  return { digests, leaves: file.size > maxSigstoreBundleBytes ? [] : [bytes, ...await bundledLeaves(await file.text(), readRekorEntry)] };
}

/** @param {string} text */
const asOneWord = (text) => quoteIfOdd(text, /[ ,;()]/);

/** @type {Kind["report"]} */
async function reportRekorEntry(leaf) {
  const entry = readRekorEntry(leaf);
  if (!entry) return { entry: leaf, text: "unreadable entry " + goQuote(latin1(leaf)) };
  const { type, digest } = entry, hash = digestField(digest), parts = [`${type} ${hash}:${digest}`], signatures = [];
  for (const { key: spki, algorithm, certified, identities, issuer } of entry.signers) {
    const key = hex(await sha256(spki)), claims = (identities.map(asOneWord).join(" and ") || "no identity") + (issuer && " from " + asOneWord(issuer));
    parts.push(`key ${key} (${algorithm})${certified ? ", whose certificate claims " + claims : ""}`);
    signatures.push({ key, algorithm, certificate: certified, claimed_identities: identities.length > 0 ? identities : undefined, claimed_issuer: issuer || undefined });
  }
  return { entry: leaf, text: parts.join("; "), details: { digest, hash, signatures, type } };
}

/** @type {NonNullable<Kind["publishedKeys"]>} */
function trustedRootKeys({ mediaType, tlogs }) {
  if (!String(mediaType).startsWith("application/vnd.dev.sigstore.trustedroot")) return [];
  return [...tlogs ?? []].map(({ baseUrl = "", publicKey }) => {
    const url = baseUrl.replace(/\/+$/, "");
    return { spki: publicKey.rawBytes, origin: orElse("", () => new URL(url).hostname), urls: [url, url + "/api/v2"], ecdsaType: keyTypes.ecdsa };
  });
}

/** @type {Kind} */
export const rekorKind = {
  bundleDir: bytesKind.bundleDir,
  prompt: "Drop an artifact or its Sigstore bundle, or paste a digest",
  unchecked: "Older tiles and other entries were not checked, nor the signatures inside entries",
  digests: false,
  split: bytesKind.split,
  rules: rekorRules,
  report: reportRekorEntry,
  publishedKeys: trustedRootKeys,
  // Kubernetes has the same keys, and its versions aren't numbers.
  recognizes: (leaf) => /^\{"apiVersion":"\d+\.\d+\.\d+","kind":"[^"]+","spec":\{/.test(latin1(leaf)),

  summary(leaf) {
    const entry = readRekorEntry(leaf);
    if (!entry) return "(an entry that can't be read)";
    const claimed = entry.signers.flatMap((signer) => signer.identities).join(", ");
    return `${entry.digest.slice(0, 12)}… ${entry.type}${claimed && ", claims " + claimed}`.slice(0, 200);
  },

  async fields(leaf) {
    const entry = readRekorEntry(leaf);
    if (!entry) return null;
    /** @type {[string, string][]} */
    const fields = [["Type", entry.type], [`${entry.type === "dsse" ? "Payload" : "Artifact"} ${entry.hash}`, entry.digest]];
    for (const { key, algorithm, certified, identities, issuer } of entry.signers) {
      if (canVerify) fields.push(["Key SHA-256", hex(await sha256(key))]);
      fields.push(["Algorithm", algorithm]);
      if (certified) fields.push(["Certificate", "Nobody has checked who issued it"]);
      for (const identity of identities) fields.push(["Claimed identity", identity]);
      if (issuer) fields.push(["Claimed issuer", issuer]);
    }
    return fields;
  },

  async query(input) {
    const { digests, leaves } = await rekorReadings(input);
    const carried = leaves.flatMap((leaf) => readRekorEntry(leaf)?.digest ?? []);
    return {
      several: true,
      computed: input.file ? "SHA-256 " + digests[0] : undefined,
      caveat: digests.length > 0 && carried.length === 0 ? envelopeCaveat : undefined,
      // A leaf that can't be read is one that the index always names.
      lead: async () => ({ terms: [[...digests, ...carried].map((value) => ({ field: digestField(value), value }))], sure: true }),
      compare(leaf) {
        if (leaves.some((wanted) => equal(wanted, leaf))) return { how: "", rank: 0 };
        const entry = readRekorEntry(leaf);
        if (!entry || !digests.includes(entry.digest)) return null;
        return { how: entry.type === "dsse" ? `an envelope whose payload has that ${entry.hash}` : `a signature of that ${entry.hash}`, rank: 0 };
      },
    };
  },
};
