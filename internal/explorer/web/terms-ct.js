// The terms of a certificate (docs/reference/search-format.md). x509.js shows what it can of an
// odd one. This must also tell when a name may have been missed, by the index's own rules.
import { hex, sha256 } from "./bytes.js";
import { interpretHash } from "./condition.js";
import { splitDER } from "./der.js";
import { addressText } from "./ip.js";
import { interpretAddress, interpretDomain, nameTerms } from "./terms-domain.js";
import { unreadIn } from "./terms.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Value } from "./der.js" */
/** @import { Field, Terms } from "./terms.js" */

const maxNameBytes = 255;
const asn1 = { boolean: 1, integer: 2, octets: 4, oid: 6, universal: 28, bmp: 30, constructed: 0x20, sequence: 0x30, dns: 0x82, ip: 0x87, version: 0xa0, extensions: 0xa3 };
const commonNameID = "550403", altNamesID = "551d11";

/**
 * Returns the contents of the SEQUENCE that some bytes start with, or null.
 * @param {Bytes | null} bytes
 */
export function enterSequence(bytes) {
  const first = bytes && splitDER(bytes).all.at(0);
  return first?.tag === asn1.sequence ? first.body : null;
}

/**
 * Returns an extension's ID in hex and its value. Each is empty if it can't be read.
 * @param {Value} extension
 */
function splitExtension({ tag, body }) {
  const [id, ...rest] = splitDER(body).all, value = rest.at(rest[0]?.tag === asn1.boolean ? 1 : 0);
  return { id: tag === asn1.sequence && id?.tag === asn1.oid ? hex(id.body) : "", value: value?.tag === asn1.octets ? value.body : new Uint8Array() };
}

/**
 * Returns the contents of a TBSCertificate's subject, and its extensions, or null if they can't be found.
 * @param {Bytes | null} tbs
 */
function splitTBS(tbs) {
  const { all, whole } = splitDER(enterSequence(tbs) ?? new Uint8Array());
  const fields = all.slice(all[0]?.tag === asn1.version ? 1 : 0);
  if (fields.length < 6 || fields.slice(0, 6).some(({ tag }, i) => tag !== (i === 0 ? asn1.integer : asn1.sequence))) return null;
  const subject = fields[4].body, field = fields.find(({ tag }) => tag === asn1.extensions);
  if (!field) return whole ? { subject, extensions: [] } : null;
  const contents = enterSequence(field.body), list = contents && splitDER(contents);
  return list?.whole ? { subject, extensions: list.all.map(splitExtension) } : null;
}

/**
 * Returns the common names and DNS names, the addresses, and whether there can be no other.
 * An address that can't be read is "".
 * @param {Bytes | null} tbs
 */
function certificateNames(tbs) {
  const parts = splitTBS(tbs);
  /** @type {Bytes[]} */
  const names = [];
  /** @type {string[]} */
  const addresses = [];
  if (!parts) return { names, addresses, whole: false };
  let whole = true;
  const members = (/** @type {Bytes} */ bytes) => {
    const split = splitDER(bytes);
    whole &&= split.whole;
    return split.all;
  };
  for (const attribute of members(parts.subject).flatMap((set) => members(set.body))) {
    const pair = members(attribute.body), [type, value] = pair;
    if (pair.length !== 2 || type.tag !== asn1.oid) whole = false;
    else if (hex(type.body) !== commonNameID) continue;
    else if (value.tag & asn1.constructed) whole = false;
    else names.push(value.tag === asn1.bmp || value.tag === asn1.universal ? value.body.filter(Boolean) : value.body);
  }
  for (const { id, value } of parts.extensions) {
    whole &&= id !== "";
    if (id !== altNamesID) continue;
    const outer = members(value), listed = outer.length === 1 && outer[0].tag === asn1.sequence;
    whole &&= listed;
    for (const { tag, body } of listed ? members(outer[0].body) : []) {
      whole &&= tag !== (asn1.dns | asn1.constructed);
      if (tag === asn1.dns) names.push(body);
      if ((tag & ~asn1.constructed) === asn1.ip) addresses.push(tag === asn1.ip ? addressText(body) : "");
    }
  }
  const short = names.filter((name) => name.length <= maxNameBytes);
  return { names: short, addresses, whole: whole && short.length === names.length };
}

/**
 * @param {Bytes} hashed the certificate, or a precertificate's TBS
 * @param {Bytes | null} tbs as the tree hashes it
 * @returns {Promise<Terms>}
 */
export async function certificateTerms(hashed, tbs) {
  const { names, addresses, whole } = certificateNames(tbs);
  return {
    terms: [{ field: "sha256", value: hex(await sha256(hashed)) }, ...names.flatMap(nameTerms), ...addresses.filter(Boolean).map((value) => ({ field: "ip", value }))],
    unread: !whole ? unreadIn("domain", "ip") : addresses.includes("") ? unreadIn("ip") : [],
  };
}

/** @type {Field[]} */
export const certificateFields = [
  { name: "domain", means: "a name, and all below it if it has two labels or more; it also finds the wildcard that covers it", interpret: interpretDomain },
  { name: "ip", means: "an IP address among a certificate's names", interpret: interpretAddress },
  { name: "sha256", means: "a certificate's fingerprint, or a precertificate's TBS SHA-256, not its own", interpret: interpretHash(256) },
];
