// A leaf of Rekor v2 (docs/reference/search-format.md). It is read by the same rules as in
// the commands, so that both show the same.
import { asText, fromBase64, hex, latin1 } from "./bytes.js";
import { splitDER } from "./der.js";
import { addressText } from "./ip.js";
/** @import { Bytes } from "./bytes.js" */

/**
 * A key is a SubjectPublicKeyInfo. What a certificate says is only claimed. A signer's content
 * is its signature in base64, and its verifier is the key or the certificate, as it was sent.
 * @typedef {{key: Bytes, certified: boolean, identities: string[], issuer: string}} RekorKey
 * @typedef {{type: string, hash: string, digest: string, signers: (RekorKey & {algorithm: string, content: string, verifier: Bytes})[]}} RekorEntry
 */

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
