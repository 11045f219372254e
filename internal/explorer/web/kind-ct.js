// Certificate Transparency logs (c2sp.org/static-ct-api). The page shows only
// what the tree hashes, so it skips a data tile's precertificates and chains.
import { Doubt, submit } from "./api.js";
import { Reader, base64, canVerify, concat, equal, fromBase64, hex, readItems, sha256, utf8 } from "./bytes.js";
import { utcTime } from "./format.js";
import { reportCertificate } from "./kind-ct-report.js";
import { tileWidth } from "./merkle.js";
import { pemCertificates } from "./pem.js";
import { keyTypes } from "./signature.js";
import { certificateFields, certificateTerms, enterSequence } from "./terms-ct.js";
import { readCertificate, sharedTBS, tbsOf } from "./x509.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Input, Kind } from "./kind.js" */

const maxChainBytes = 1 << 20;

/** @param {Reader} reader at a TimestampedEntry */
function readTimestamped(reader) {
  const time = reader.uint(8), type = reader.uint(2);
  if (type > 1) throw new RangeError(`an entry has the unknown type ${type}`);
  const issuerKeyHash = type === 1 ? reader.take(32) : null;
  const der = reader.prefixed(3);
  reader.prefixed(2);
  return { time, issuerKeyHash, der };
}

/** @param {Bytes} leaf a MerkleTreeLeaf */
function readLeaf(leaf) {
  const entry = readTimestamped(new Reader(leaf.subarray(2)));
  const precertificate = entry.issuerKeyHash !== null;
  return { ...entry, precertificate, tbs: precertificate ? entry.der : tbsOf(entry.der) };
}

/**
 * Reads PEM certificates, or a file with one in DER.
 * @param {Input} input
 */
async function readChain({ text, file }) {
  if ((file?.size ?? text.length) > maxChainBytes) throw new Error("That is over 1 MiB, too large for a certificate chain.");
  const chain = pemCertificates(file ? await file.text() : text);
  if (file && chain.length === 0) chain.push(new Uint8Array(await file.arrayBuffer()));
  const tbs = chain.length > 0 ? tbsOf(chain[0]) : null, first = readCertificate(tbs);
  if (!tbs || !first) throw new Error("That is not a certificate. Paste PEM, from -----BEGIN CERTIFICATE----- on.");
  const shared = sharedTBS(tbs, first.poisoned);

  /**
   * Returns how a leaf differs from the first certificate, or null if it is another one.
   * @param {Bytes} leaf
   */
  const compare = (leaf) => {
    const logged = readLeaf(leaf);
    if (equal(logged.der, chain[0])) return "";
    if (!logged.tbs) return null;
    if (!logged.precertificate && !first.poisoned) return equal(logged.tbs, tbs) ? "with another signature" : null;
    const theirs = sharedTBS(logged.tbs, logged.precertificate);
    if (!shared || !theirs || !equal(shared, theirs)) return null;
    if (logged.precertificate === first.poisoned) return "";
    return logged.precertificate ? "as its precertificate" : "as its final certificate";
  };
  return { chain, tbs, first, compare };
}

/**
 * Returns the leaf_index in an SCT's extensions.
 * @param {unknown} extensions
 */
function leafIndex(extensions) {
  for (const reader = new Reader(fromBase64(String(extensions)) ?? new Uint8Array()); reader.left > 0; ) {
    const type = reader.uint(1), data = reader.prefixed(2);
    if (type === 0) return new Reader(data).uint(5);
  }
  return null;
}

/**
 * Reads a log.v3.json, or a log list as browsers publish them.
 * @type {NonNullable<Kind["publishedKeys"]>}
 */
function listedLogKeys(file) {
  const logs = [file, ...[...file.operators ?? []].flatMap((operator) => [...operator.tiled_logs ?? [], ...operator.logs ?? []])];
  return logs.filter(({ key }) => key).map((log) => {
    const urls = [log.submission_url || log.submission_endpoint?.url || log.url, log.monitoring_url || log.monitoring_endpoint?.url].map((url) => (url ?? "").replace(/\/+$/, ""));
    // A checkpoint's origin is the submission prefix, less its scheme.
    return { spki: log.key, sha256: log.log_id, origin: urls[0].replace(/^https?:\/\//, ""), urls, ecdsaType: keyTypes.rfc6962 };
  });
}

/** @type {Kind} */
export const ctKind = {
  bundleDir: "data",
  prompt: "Paste a PEM certificate, or drop its file. To add it, put its issuers after it.",
  unchecked: "Older tiles and other entries were not checked, nor the chains and precertificate signatures, which the tree doesn't hash",
  digests: false,
  loggedAt: (leaf) => new Reader(leaf.subarray(2)).uint(8),
  report: async (leaf) => reportCertificate(readLeaf(leaf)),
  publishedKeys: listedLogKeys,

  rules: {
    kind: "ct",
    listable: false,
    fields: certificateFields,
    terms(leaf) {
      const { der, precertificate } = readLeaf(leaf);
      return certificateTerms(der, precertificate ? der : enterSequence(der));
    },
  },

  split: (bundle) => readItems(bundle, (reader) => {
    const start = reader.at;
    const { issuerKeyHash } = readTimestamped(reader);
    const leaf = concat([0, 0], bundle.subarray(start, reader.at));
    if (issuerKeyHash) reader.prefixed(3);
    reader.prefixed(2);
    return leaf;
  }, tileWidth),

  summary(leaf) {
    const certificate = readCertificate(readLeaf(leaf).tbs);
    return certificate ? (certificate.names.join(", ") || certificate.subject || "(no names)").slice(0, 200) : "(a certificate that can't be read)";
  },

  async fields(leaf) {
    const { time, issuerKeyHash, precertificate, der, tbs } = readLeaf(leaf);
    const c = readCertificate(tbs);
    /** @type {[string, string | null | undefined][]} */
    const fields = [
      ["Not before", c?.notBefore], ["Not after", c?.notAfter], ["Logged", utcTime(time)],
      ["Type", (precertificate ? "Precertificate" : "Certificate") + (c ? "" : ", which this page can't read")],
      ["Names", c?.names.join(", ")], ["Subject", c?.subject], ["Issuer", c?.issuer], ["Serial", c?.serial],
      // Of a precertificate, the tree hashes only the TBS.
      [precertificate ? "TBS SHA-256" : "SHA-256", canVerify ? hex(await sha256(der)) : null],
      ["Issuer key hash", issuerKeyHash && hex(issuerKeyHash)],
    ];
    return fields.flatMap(([name, value]) => (value ? [[name, value]] : []));
  },

  async query(input) {
    const { chain, tbs, compare } = await readChain(input), { terms: [fingerprint, ...names] } = await certificateTerms(chain[0], tbs);
    return {
      computed: "Certificate SHA-256 " + fingerprint.value,
      // A certificate shares its names with its precertificate, and not its fingerprint.
      lead: async () => ({ terms: (names.length > 0 ? names : [fingerprint]).map((term) => [term]), sure: names.length > 0 }),
      compare(leaf) {
        const how = compare(leaf);
        return how === null ? null : { how, rank: how ? 1 : 0 };
      },
    };
  },

  async add(input, attempt) {
    const { chain, first, compare } = await readChain(input);
    if (first.authority && !input.sure) throw new Doubt(`The chain starts with a CA's certificate, ${first.subject}, so that is what would be logged.`);
    const body = utf8(JSON.stringify({ chain: chain.map(base64) }));
    const answer = await submit(first.poisoned ? "ct/v1/add-pre-chain" : "ct/v1/add-chain", "application/json", body, attempt);
    return { index: answer.index ?? leafIndex(answer.extensions), duplicate: false, matches: (leaf) => compare(leaf) === "" };
  },
};
