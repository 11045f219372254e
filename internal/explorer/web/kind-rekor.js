// Sigstore logs, whose leaves are those of Rekor v2 (docs/guides/cosign.md). A leaf is read
// by the same rules as in the commands, so that both show the same.
import { asText, canVerify, equal, fromBase64, hex, latin1, sha256, utf8 } from "./bytes.js";
import { splitDER } from "./der.js";
import { bytesKind } from "./kind-bytes.js";
import { tileWidth } from "./merkle.js";
import { bundledLeaves } from "./sigstore-bundle.js";
import { spellSHA256, termBytes } from "./terms.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Input, Kind } from "./kind.js" */
/** @import { Rules } from "./terms.js" */

/**
 * A key is a SubjectPublicKeyInfo. What a certificate says is only claimed. A signer's content
 * is its signature in base64, and its verifier is the key or the certificate, as it was sent.
 * @typedef {{key: Bytes, certified: boolean, identities: string[], issuer: string}} RekorKey
 * @typedef {{type: string, hash: string, digest: string, signers: (RekorKey & {algorithm: string, content: string, verifier: Bytes})[]}} RekorEntry
 */

/** WebCrypto hashes only what is in memory. */
const maxArtifactBytes = 1 << 30;
/** A bundle holds an attestation's whole payload. */
const maxSigstoreBundleBytes = 8 << 20;

// Canonical JSON has one spelling, so a pattern reads it exactly.
const rekorDigest = String.raw`\{"algorithm":"SHA2_(256|384|512)","digest":"([^"]*)"\}`;
const rekorForms = {
  hashedrekord: new RegExp(String.raw`^\{"apiVersion":"0\.0\.2","kind":"hashedrekord","spec":\{"hashedRekordV002":\{"data":${rekorDigest},"signature":(.+)\}\}\}$`),
  dsse: new RegExp(String.raw`^\{"apiVersion":"0\.0\.2","kind":"dsse","spec":\{"dsseV002":\{"payloadHash":${rekorDigest},"signatures":\[(.+)\]\}\}\}$`),
};
const rekorSignature = /^\{"content":"([^"]*)","verifier":\{"keyDetails":"(\w+)","(publicKey|x509Certificate)":\{"rawBytes":"([^"]*)"\}\}\}$/;

const fulcioID = "2b0601040183bf3001";
const claimIDs = { altNames: "551d11", bareIssuer: fulcioID + "01", userName: fulcioID + "07", issuer: fulcioID + "08" };
const claimTags = { version: 0xa0, extensions: 0xa3, critical: 0x01, otherName: 0xa0, mail: 0x81, dns: 0x82, uri: 0x86, ip: 0x87 };

/**
 * Returns the values in some bytes, up to the first that isn't strict DER.
 * @param {Bytes} bytes
 */
function strictValues(bytes) {
  const { all } = splitDER(bytes), lax = all.findIndex(({ strict }) => !strict);
  return lax < 0 ? all : all.slice(0, lax);
}

/** @type {(bytes: Bytes) => Bytes} */
const firstBody = (bytes) => strictValues(bytes)[0]?.body ?? new Uint8Array();

/** @param {Bytes} bytes */
const claimText = (bytes) => asText(bytes) ?? latin1(bytes);

/** @param {Bytes} address */
function addressText(address) {
  const digits = hex(address);
  if (address.length === 4 || /^0{20}f{4}.{8}$/.test(digits)) return address.subarray(-4).join(".");
  // A URL has an IPv6 address in its shortest form.
  return address.length === 16 ? new URL(`http://[${digits.replace(/.{4}(?!$)/g, "$&:")}]`).hostname.slice(1, -1) : "";
}

/**
 * Returns a GeneralName of a type that cosign can require, or "".
 * @param {{tag: number, body: Bytes}} name
 */
function claimedName({ tag, body }) {
  if ([claimTags.mail, claimTags.dns, claimTags.uri].includes(tag)) return claimText(body);
  if (tag === claimTags.ip) return addressText(body);
  const parts = tag === claimTags.otherName ? strictValues(body) : [];
  return parts.length >= 2 && hex(parts[0].body) === claimIDs.userName ? claimText(firstBody(parts[1].body)) : "";
}

/** @type {(certificate: Bytes) => RekorKey | null} */
function certifiedKey(certificate) {
  const fields = strictValues(firstBody(firstBody(certificate)));
  // The serial number, algorithm, issuer, validity and subject come before the key.
  const [key, ...rest] = fields.slice(fields[0]?.tag === claimTags.version ? 6 : 5);
  if (!key) return null;
  const identities = [];
  let issuer = "";
  for (const extension of rest.flatMap(({ tag, body }) => (tag === claimTags.extensions ? strictValues(firstBody(body)) : []))) {
    // Verifiers pass over what follows the value, so it must hide nothing here.
    const parts = strictValues(extension.body), at = parts[1]?.tag === claimTags.critical ? 2 : 1;
    if (parts.length <= at) continue;
    const id = hex(parts[0].body), value = parts[at].body;
    if (id === claimIDs.altNames) identities.push(...strictValues(firstBody(value)).map(claimedName).filter(Boolean));
    else if (id === claimIDs.issuer) issuer = claimText(firstBody(value));
    else if (id === claimIDs.bareIssuer) issuer ||= claimText(value);
  }
  return { key: key.encoded, certified: true, identities, issuer };
}

/** @param {string} json */
function readRekorSigner(json) {
  const [, content, algorithm, form, encoded] = rekorSignature.exec(json) ?? [];
  const der = algorithm && fromBase64(content) && fromBase64(encoded);
  if (!der) return null;
  const key = form === "publicKey" ? { key: der, certified: false, identities: [], issuer: "" } : certifiedKey(der);
  return key && { ...key, algorithm, content, verifier: der };
}

/**
 * Returns what a leaf says, or null unless it is in Rekor's canonical JSON. The digest is in hex.
 * @type {(leaf: Bytes) => RekorEntry | null}
 */
export function readRekorEntry(leaf) {
  const text = asText(leaf) ?? "";
  for (const [type, form] of Object.entries(rekorForms)) {
    const [, bits, encoded, signatures] = form.exec(text) ?? [];
    const digest = bits && fromBase64(encoded);
    if (!digest || digest.length * 8 !== Number(bits)) continue;
    const signers = (type === "dsse" ? signatures.split(/,(?=\{)/) : [signatures]).map(readRekorSigner);
    if (signers.every((signer) => signer !== null)) return { type, hash: "SHA-" + bits, digest: hex(digest), signers };
  }
  return null;
}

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

/** @type {Rules} */
const rekorRules = {
  kind: "rekor",
  listable: false,
  fields: [
    { name: "sha256", means: "the digest of an artifact, or of an envelope's payload; one signed under SHA-384 or SHA-512 has none, so use Find", spell: spellSHA256 },
    { name: "key", means: "the SHA-256 of a signer's public key in DER", spell: spellSHA256 },
    { name: "identity", means: "a name that a signer's certificate claims, such as an email address; nobody has checked who issued it" },
  ],
  async terms(leaf) {
    const entry = readRekorEntry(leaf);
    if (!entry) return { terms: [], unread: rekorRules.fields.map(({ name }) => name) };
    const terms = entry.hash === "SHA-256" ? [termBytes("sha256", entry.digest)] : [];
    for (const { key, identities } of entry.signers) {
      terms.push(termBytes("key", hex(await sha256(key))), ...identities.map((identity) => termBytes("identity", identity)));
    }
    return { terms, unread: [] };
  },
};

/** @type {Kind} */
export const rekorKind = {
  bundleDir: bytesKind.bundleDir,
  prompt: "Drop an artifact or its Sigstore bundle, or paste a digest",
  unchecked: "Older tiles and other entries were not checked, nor the signatures inside entries",
  digests: false,
  split: bytesKind.split,
  rules: rekorRules,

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
    /** Returns how a leaf bears on the input, or null if it doesn't. @param {Bytes} leaf */
    const compare = (leaf) => {
      if (leaves.some((wanted) => equal(wanted, leaf))) return "";
      const entry = readRekorEntry(leaf);
      if (!entry || !digests.includes(entry.digest)) return null;
      return entry.type === "dsse" ? `an envelope whose payload has that ${entry.hash}` : `a signature of that ${entry.hash}`;
    };
    return {
      stepTiles: 8,
      several: true,
      ask: async () => null,
      async scan(tree, tile, end) {
        const hows = (await tree.bundle(tile)).slice(0, end - tile * tileWidth).map(compare), at = hows.findLastIndex((how) => how !== null);
        return at < 0 ? null : { index: tile * tileWidth + at, how: hows[at] ?? "" };
      },
    };
  },
};
