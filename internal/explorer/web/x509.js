// The fields of a certificate that a person looks for. Nothing is validated, and
// each field is read by itself: a CT log holds what a strict parser would refuse.
import { asText, concat, hex, latin1, orElse } from "./bytes.js";
import { derOID, derSequence, derValues } from "./der.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Value } from "./der.js" */

/** Any other attribute goes by its OID. @type {Record<string, string | undefined>} */
const attributeNames = {
  "2.5.4.3": "CN", "2.5.4.4": "SN", "2.5.4.5": "serialNumber", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "street",
  "2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.15": "businessCategory", "2.5.4.17": "postalCode", "2.5.4.42": "GN",
  "2.5.4.97": "organizationIdentifier", "1.2.840.113549.1.9.1": "emailAddress", "0.9.2342.19200300.100.1.25": "DC",
  "1.3.6.1.4.1.311.60.2.1.1": "jurisdictionL", "1.3.6.1.4.1.311.60.2.1.2": "jurisdictionST", "1.3.6.1.4.1.311.60.2.1.3": "jurisdictionC",
};
const altNamesOID = "2.5.29.17", constraintsOID = "2.5.29.19";
const sctListOID = "1.3.6.1.4.1.11129.2.4.2", poisonOID = "1.3.6.1.4.1.11129.2.4.3";
const versionTag = 0xa0, extensionsTag = 0xa3, booleanTag = 0x01, bmpStringTag = 0x1e;

/** @param {Value} value */
function derString({ tag, body }) {
  return tag === bmpStringTag ? new TextDecoder("utf-16be").decode(body) : asText(body) ?? latin1(body);
}

/**
 * Returns the attributes of a distinguished name, set by set.
 * @param {Value} name
 */
export function nameSets(name) {
  return derValues(name.body).map((set) => derValues(set.body).map((attribute) => {
    const [type, value] = derValues(attribute.body), oid = derOID(type);
    return { oid, label: attributeNames[oid] ?? oid, text: derString(value) };
  }));
}

/** @param {Value} name */
const nameParts = (name) => nameSets(name).flat();

/**
 * A value is quoted if it could pass for more than one attribute.
 * @param {Value} name
 */
const nameText = (name) => nameParts(name).map(({ label, text }) => `${label}=${/[,="]/.test(text) ? JSON.stringify(text) : text}`).join(", ");

/** @param {Value} time */
function derTime({ tag, body }) {
  const text = latin1(body);
  const century = tag === 0x18 ? "" : text < "50" ? "20" : "19";
  return (century + text).replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)Z$/, "$1-$2-$3 $4:$5:$6 UTC");
}

/** @param {Value} name a GeneralName */
function altName({ tag, body }) {
  if (tag === 0x87) return [body.length === 4 ? body.join(".") : hex(body).replace(/.{4}(?!$)/g, "$&:")];
  return [0x81, 0x82, 0x86].includes(tag) ? [latin1(body)] : [];
}

/** @param {Value} extension */
const extensionOID = (extension) => orElse("", () => derOID(derValues(extension.body)[0]));

/**
 * Returns the TBSCertificate of a certificate, or null if it has none.
 * @param {Bytes} der
 */
export const tbsOf = (der) => orElse(null, () => derSequence(der)[0].encoded);

/**
 * Returns a TBSCertificate's bytes less one extension, and less the lengths that
 * count it. Nothing is encoded again.
 * @param {Bytes} tbs
 * @param {string} oid
 */
function tbsWithout(tbs, oid) {
  return concat(...derSequence(tbs).flatMap((field) => field.tag !== extensionsTag ? [field.encoded]
    : derSequence(field.body).filter((extension) => extensionOID(extension) !== oid).map((extension) => extension.encoded)));
}

/**
 * Returns what a certificate shares with its precertificate, and with no other:
 * the TBS without the first's SCT list or the second's poison. It is null if
 * the TBS can't be read.
 * @type {(tbs: Bytes, precertificate: boolean) => Bytes | null}
 */
export const sharedTBS = (tbs, precertificate) => orElse(null, () => tbsWithout(tbs, precertificate ? poisonOID : sctListOID));

/**
 * Finds the parts of a TBSCertificate, or returns null if it isn't one.
 * @param {Bytes | null} tbs
 */
export function certificateParts(tbs) {
  const fields = tbs ? orElse([], () => derSequence(tbs)) : [];
  const [serial, , issuer, validity, subject, ...rest] = fields[0]?.tag === versionTag ? fields.slice(1) : fields;
  if (!subject) return null;
  const extensions = orElse([], () => rest.filter((field) => field.tag === extensionsTag).flatMap((field) => derSequence(field.body)));
  /** Returns the values in an extension that is a sequence. @param {string} oid */
  const extensionValues = (oid) => extensions.filter((extension) => extensionOID(extension) === oid)
    .flatMap((extension) => orElse([], () => derSequence(derValues(extension.body).slice(-1)[0].body)));
  const [notBefore, notAfter] = [0, 1].map((i) => orElse(null, () => derTime(derValues(validity.body)[i])));
  return {
    serial, issuer, subject, notBefore, notAfter,
    commonNames: orElse([], () => nameParts(subject)).filter(({ label }) => label === "CN").map(({ text }) => text),
    altNames: extensionValues(altNamesOID),
    poisoned: extensions.some((extension) => extensionOID(extension) === poisonOID),
    authority: extensionValues(constraintsOID).some(({ tag, body }) => tag === booleanTag && body[0] !== 0),
  };
}

/**
 * Returns those parts as the page shows them.
 * @param {Bytes | null} tbs
 */
export function readCertificate(tbs) {
  const parts = certificateParts(tbs), unreadable = "(can't be read)";
  if (!parts) return null;
  const { serial, issuer, subject, notBefore, notAfter, commonNames, altNames, poisoned, authority } = parts;
  return {
    names: [...new Set([...commonNames, ...altNames.flatMap(altName)])],
    subject: orElse(unreadable, () => nameText(subject)),
    issuer: orElse(unreadable, () => nameText(issuer)),
    notBefore: notBefore ?? unreadable,
    notAfter: notAfter ?? unreadable,
    serial: hex(serial.body),
    poisoned, authority,
  };
}
