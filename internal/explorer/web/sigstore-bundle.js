// A Sigstore bundle carries its own entries beside what was signed. Whoever changes the
// one can leave the other, so an entry stands for a bundle only if the two agree.
import { concat, equal, fromBase64, hex, orElse, utf8 } from "./bytes.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { RekorEntry } from "./kind-rekor-entry.js" */

/**
 * The parts that are compared. Each string but payloadType is in base64.
 * @typedef {{payload?: string, payloadType?: string, signatures?: {sig?: string}[]}} Envelope
 * @typedef {object} SigstoreBundle
 * @property {{tlogEntries: {canonicalizedBody: string}[], publicKey?: object, certificate?: {rawBytes?: string}, x509CertificateChain?: {certificates?: {rawBytes?: string}[]}}} verificationMaterial
 * @property {{messageDigest?: {algorithm?: string, digest?: string}, signature?: string}} [messageSignature]
 * @property {Envelope} [dsseEnvelope]
 */

/**
 * Returns the digest, in hex, that an entry of an envelope must have. A dsse entry has that
 * of the payload, and a hashedrekord that of the bytes that DSSE signs.
 * @type {(envelope: Envelope, entry: RekorEntry) => Promise<string | null>}
 */
async function envelopeDigest(envelope, { type, hash }) {
  const payload = fromBase64(envelope.payload ?? ""), payloadType = envelope.payloadType ?? "";
  if (!payload) return null;
  const hashed = type === "dsse" ? payload : concat(utf8(`DSSEv1 ${utf8(payloadType).length} ${payloadType} ${payload.length} `), payload);
  return hex(new Uint8Array(await crypto.subtle.digest(hash, hashed)));
}

/**
 * Returns the part in which an entry differs from its bundle, or "".
 * @type {(bundle: SigstoreBundle, entry: RekorEntry) => Promise<string>}
 */
async function differingPart({ verificationMaterial: material, messageSignature: message, dsseEnvelope: envelope }, entry) {
  const stated = entry.type === "hashedrekord" && message?.messageDigest?.algorithm === entry.hash.replace("-", "2_") && fromBase64(message.messageDigest.digest ?? "");
  if (entry.digest !== (envelope ? await envelopeDigest(envelope, entry) : stated && hex(stated))) return "digest";

  const signatures = envelope ? orElse([], () => (envelope.signatures ?? []).map(({ sig }) => sig)) : [message?.signature];
  if (signatures.sort().join() !== entry.signers.map(({ content }) => content).sort().join()) return "signature";

  // Of a bare key, a bundle has only a hint.
  const certificates = [material.certificate, material.x509CertificateChain?.certificates?.[0]].filter(Boolean).map((c) => fromBase64(c?.rawBytes ?? ""));
  const sameSigner = certificates.length === 0 ? material.publicKey && entry.signers.some(({ certified }) => !certified)
    : certificates.every((der) => der && entry.signers.some(({ verifier }) => equal(verifier, der)));
  return sameSigner ? "" : "signer";
}

/**
 * Returns the leaves that a Sigstore bundle holds, and none for any other text. It throws
 * unless they are of the bundle's own digest, signature and signer.
 * @type {(text: string, read: (leaf: Bytes) => RekorEntry | null) => Promise<Bytes[]>}
 */
export async function bundledLeaves(text, read) {
  /** @type {SigstoreBundle} */
  const bundle = orElse(null, () => JSON.parse(text));
  const held = orElse(null, () => bundle.verificationMaterial.tlogEntries.flatMap((entry) => fromBase64(entry.canonicalizedBody) ?? []));
  if (!held) return [];
  if (!bundle.messageSignature === !bundle.dsseEnvelope) throw new Error("A Sigstore bundle holds one signature or one envelope, and that one doesn't. Get it again from its signer.");
  const leaves = [];
  for (const leaf of held) {
    const entry = read(leaf), part = entry && await differingPart(bundle, entry);
    if (part) throw new Error(`That bundle has been changed: the entry that it carries is of another ${part}. Get it again from its signer.`);
    if (entry) leaves.push(leaf);
  }
  if (leaves.length === 0) throw new Error("That bundle carries no entry of Rekor v2 that this page can read. Check that it was made with this log.");
  return leaves;
}
