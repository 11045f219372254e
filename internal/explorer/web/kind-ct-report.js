// A certificate in the words of the kiln command, for a download.
import { asText, hex, latin1, orElse, utf8 } from "./bytes.js";
import { addressText } from "./ip.js";
import { quoteIfOdd } from "./quote.js";
import { certificateParts, nameSets } from "./x509.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Value } from "./der.js" */
/** @import { Report } from "./kind.js" */

/** The command gives any other attribute by its OID, with its value as DER in hex. */
const reportedLabels = ["C", "O", "OU", "CN", "serialNumber", "L", "ST", "street", "postalCode"];

/** DNS names, mail addresses, IP addresses and URIs, in the command's order. */
const ipNameTag = 0x87, reportedNameTags = [0x82, 0x81, ipNameTag, 0x86];

/**
 * Returns the hex of a PrintableString, or of a UTF8String if the text needs one.
 * @param {string} text
 */
function derStringHex(text) {
  const body = utf8(text), digits = body.length.toString(16), length = digits.length % 2 ? "0" + digits : digits;
  return (/^[A-Za-z0-9 '()+,./:=?-]*$/.test(text) ? "13" : "0c") + (body.length < 0x80 ? "" : "8" + length.length / 2) + length + hex(body);
}

/**
 * Writes a distinguished name as RFC 2253 has it.
 * @param {Value} name
 */
const distinguishedName = (name) => orElse([], () => nameSets(name)).reverse().map((set) => set.map(({ oid, label, text }) =>
  (reportedLabels.includes(label) ? `${label.toUpperCase()}=${text.replace(/[,+"\\<>;]|^[ #]| $/g, "\\$&")}` : `${oid}=#${derStringHex(text)}`)).join("+")).join(",");

/** @param {string | null} shown */
const reportedTime = (shown) => /^(\S+) (\S+) UTC$/.exec(shown ?? "")?.slice(1).join("T").concat("Z");

/** @type {(logged: {precertificate: boolean, der: Bytes, tbs: Bytes | null}) => Report} */
export function reportCertificate({ precertificate, der, tbs }) {
  const parts = certificateParts(tbs), entry = precertificate ? undefined : der;
  if (!parts) return { entry, text: `unreadable certificate of ${der.length} bytes` };
  const altNames = reportedNameTags.flatMap((wanted) => parts.altNames.filter(({ tag }) => tag === wanted))
    .map(({ tag, body }) => (tag === ipNameTag ? addressText(body) || "?" + hex(body) : asText(body) ?? latin1(body)));
  const otherNames = parts.commonNames.filter((name) => !altNames.includes(name));
  const [subject, issuer] = [parts.subject, parts.issuer].map(distinguishedName), dates = [parts.notBefore, parts.notAfter].map(reportedTime);
  const names = (altNames.length > 0 ? [...altNames, ...otherNames.map((name) => "CN=" + name)] : [subject]).map((name) => quoteIfOdd(name, /[,; ]/));
  return {
    entry,
    text: `${precertificate ? "precertificate" : "certificate"} for ${names.join(", ")}; issuer ${quoteIfOdd(issuer, /;/)}; ` +
      `valid ${dates.map((date) => date ?? "an unreadable date").join(" to ")}`,
    details: { common_name: parts.commonNames.at(-1), issuer, names: [...altNames, ...otherNames], not_after: dates[1], not_before: dates[0], precertificate, subject },
  };
}
