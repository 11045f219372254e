// IP addresses, as text.
import { fromHex, hex } from "./bytes.js";
/** @import { Bytes } from "./bytes.js" */

/** @param {string} text */
function parseIPv4(text) {
  const parts = text.split(".");
  return parts.length === 4 && parts.every((part) => /^(0|[1-9]\d*)$/.test(part) && Number(part) < 256) ? Uint8Array.from(parts, Number) : null;
}

/** @param {string} text */
function parseIPv6(text) {
  const cut = text.lastIndexOf(":") + 1, tail = parseIPv4(text.slice(cut));
  const halves = (tail ? text.slice(0, cut) + hex(tail).replace(/.{4}/, "$&:") : text).split("::").map((half) => (half ? half.split(":") : []));
  const given = halves.flat(), omitted = 8 - given.length;
  if (!(halves.length === 2 ? omitted > 0 : halves.length === 1 && omitted === 0) || !given.every((group) => /^[0-9a-f]{1,4}$/i.test(group))) return null;
  return fromHex([...halves[0], ...Array(omitted).fill(""), ...halves[1] ?? []].map((group) => group.padStart(4, "0")).join(""));
}

/**
 * Writes an address as RFC 5952 has it, a mapped one as IPv4. It returns "" unless there are 4 or 16 bytes.
 * @param {Bytes} address
 */
export function addressText(address) {
  const digits = hex(address);
  if (address.length === 4 || /^0{20}f{4}.{8}$/.test(digits)) return address.subarray(-4).join(".");
  // A URL has an IPv6 address in its shortest form.
  return address.length === 16 ? new URL(`http://[${digits.replace(/.{4}(?!$)/g, "$&:")}]`).hostname.slice(1, -1) : "";
}

/**
 * Returns an address as addressText writes it, or "" if the text is none.
 * @param {string} text
 */
export function spellAddress(text) {
  const address = text.includes(":") ? parseIPv6(text) : parseIPv4(text);
  return address ? addressText(address) : "";
}
