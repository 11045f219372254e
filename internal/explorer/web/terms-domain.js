// How a host's name is read, in a certificate and in a question (docs/reference/search-format.md).
import { asText, byteString, latin1 } from "./bytes.js";
import { spellAddress } from "./ip.js";
import { isExact } from "./pattern.js";
import { punycode } from "./punycode.js";
import { lowerASCII } from "./terms.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Condition } from "./condition.js" */
/** @import { Term } from "./terms.js" */

const endsHost = /[\0- \x7f-\xa0\u2000-\u200b\u3000\ufeff/\\?#@,;[\]]/;

/**
 * Returns the terms of a host and of its parents, which have two labels at least.
 * @type {(host: string) => Term[]}
 */
function domainTerms(host) {
  const labels = host ? host.split(".") : [];
  return labels.slice(0, Math.max(labels.length - 1, 1)).map((_, i) => ({ field: "domain", value: labels.slice(i).join(".") }));
}

/**
 * Does the part of a browser's mapping that no version of Unicode changes.
 * @param {string} name
 */
const foldLikeABrowser = (name) => name.replaceAll("\xad", "").replace(/[\u3002\uff61]/g, ".")
  .replace(/[\uff01-\uff5e]/g, (wide) => String.fromCharCode(wide.charCodeAt(0) - 0xff01 + 0x21))
  // The simple lower case of U+0130 is the first character of its full one.
  .replace(/[A-Z\x80-\u052f]/g, (letter) => letter.toLowerCase()[0]);

/** @param {string} label */
const encodeLabel = (label) => (/[^\0-\x7f]/.test(label) && !label.startsWith("xn--") ? "xn--" + punycode(label) : byteString(label));

/**
 * Returns the terms of each host that a browser or a careless CA might see in a name.
 * @type {(name: string) => Term[]}
 */
function looseTerms(name) {
  const words = foldLikeABrowser(name).split(endsHost).filter(Boolean);
  return words.flatMap((word) => (spellAddress(word) ? [word] : word.split(":")).flatMap((piece) => {
    const labels = piece.split(".").filter(Boolean).map(encodeLabel), host = labels.join("."), address = spellAddress(host);
    if (address) return [{ field: "ip", value: address }];
    return labels.length > 1 || words.length === 1 && piece === word ? domainTerms(host) : [];
  }));
}

/** @param {Bytes} name */
export const nameTerms = (name) => [...domainTerms(lowerASCII(latin1(name)).replace(/\.$/, "")), ...looseTerms(asText(name) ?? latin1(name))];

/** @type {(typed: Condition) => Partial<Condition>} */
export function interpretDomain(typed) {
  const value = typed.value.map(lowerASCII), last = value.length - 1;
  value[last] = value[last].replace(/\.$/, "");
  const whole = value.join("*"), exact = isExact(value), parent = /\.(.*)/.exec(value[last])?.[1];
  if (exact && spellAddress(whole)) return { value, short: `An address is looked for only as a whole DNS name or common name. Search for ip=${whole}.` };
  if (/[^\0-~]/.test(whole)) throw new Error("Certificates spell a name in ASCII. Give its xn-- form.");
  if (whole.split(".").includes("") || endsHost.test(whole) || whole.includes(":")) {
    throw new Error("Give a bare name, such as example.com, which finds the names below it too.");
  }
  if (exact && !parent) {
    return { value, short: `One label is looked for only as a whole name, as the index has no parent so short. For the names below it, search for domain=*.${whole}.` };
  }
  if (!parent) return { value };
  // A wildcard stands for the first label only.
  const also = value.slice(0, last).some((part) => part.includes(".")) ? [] : ["*." + parent];
  return { value, also, implied: !exact && parent.includes(".") ? parent : undefined };
}

/** @type {(typed: Condition) => Partial<Condition>} */
export function interpretAddress({ value }) {
  if (!isExact(value)) return { value: value.map(lowerASCII) };
  const address = spellAddress(value[0]);
  if (!address) throw new Error("Give an address, such as 192.0.2.7 or 2001:db8::7, or a pattern, such as 192.0.2.*.");
  return { value: [address] };
}
