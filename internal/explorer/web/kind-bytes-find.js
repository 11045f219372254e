// What a paste or a file may stand for, in a log whose entries or bodies are any bytes.
import { asText, byteString, canVerify, equal, fromLatin1, hex, latin1, sha256, utf8 } from "./bytes.js";
import { baseName, checksumLines } from "./checksum.js";
import { asShown, compactJSON } from "./format.js";
import { bodyTerms } from "./terms-bytes.js";
/** @import { Bytes } from "./bytes.js" */
/** @import { Input, Query, Resemblance } from "./kind.js" */

/** WebCrypto hashes only what is in memory. */
const maxDigestBytes = 1 << 30;

/** @param {File} file */
export async function fileSHA256(file) {
  if (!canVerify) throw new Error("This page can't hash a file without HTTPS. Use kiln add --digest.");
  if (file.size > maxDigestBytes) throw new Error("This page hashes files of up to 1 GiB. For a larger one, paste its line from sha256sum.");
  return hex(await sha256(await file.arrayBuffer()));
}

/**
 * Returns the entry that `kiln add --digest` makes of a file.
 * @type {(sum: string, name: string) => Bytes}
 */
export function digestEntry(sum, name) {
  // Like sha256sum, it marks a line whose name it had to escape.
  const escaped = name.replaceAll("\\", "\\\\").replaceAll("\n", "\\n").replaceAll("\r", "\\r");
  return utf8(`${escaped === name ? "" : "\\"}${sum}  ${escaped}\n`);
}

/** @typedef {{entry: Bytes, how: string, digest?: boolean}} Reading */

const otherLineEnds = "with other line ends", otherSpacing = "with other spacing in its JSON", sameName = "as its SHA-256 and name";

/**
 * Returns the entries that a file may be, the likeliest first.
 * @type {(file: File, sum: string, limit: number) => Promise<Reading[]>}
 */
async function fileReadings(file, sum, limit) {
  const digest = { entry: digestEntry(sum, file.name), how: sameName, digest: true };
  return file.size > limit ? [digest] : [{ entry: new Uint8Array(await file.arrayBuffer()), how: "", digest: false }, digest];
}

/**
 * Does the same for a paste, which often gains or loses its last newline. A text box also turns CRLF into LF.
 * @type {(text: string) => Reading[]}
 */
function pasteReadings(text) {
  const bare = text.replace(/\n$/, ""), crlf = bare.replaceAll("\n", "\r\n");
  const forms = [
    [text, ""], [bare, "without its last newline"], [text + "\n", "with a newline at its end"],
    [crlf + "\r\n", otherLineEnds], [crlf + "\r", otherLineEnds], [crlf, otherLineEnds], [compactJSON(text) ?? text, otherSpacing],
  ];
  return forms.filter(([form], i) => forms.findIndex(([other]) => other === form) === i).map(([form, how]) => ({ entry: utf8(form), how }));
}

/** @param {string} text */
const plainLines = (text) => text.replace(/\r\n?/g, "\n").replace(/\n$/, "");

/**
 * The ways in which a paste can differ from its entry that no list of readings
 * covers: each with the pastes that it can apply to, and what both come down to.
 * @type {{how: string, applies: (paste: string) => boolean, reduce: (text: string) => string | null}[]}
 */
const likenesses = [
  { how: otherLineEnds, applies: (paste) => plainLines(paste).includes("\n"), reduce: plainLines },
  { how: otherSpacing, applies: (paste) => compactJSON(paste) !== null, reduce: compactJSON },
  {
    how: "with unseen characters in place of their codes", applies: (paste) => /U\+[0-9A-F]{4}/.test(paste),
    reduce: (text) => plainLines(asShown(compactJSON(text) ?? text)),
  },
];

/**
 * Reads a paste that is one SHA-256, bare or in a checksum line.
 * @param {string} text
 */
function pastedChecksum(text) {
  const { lines, only } = checksumLines(byteString(text.trim().replace(/^sha256:/i, "")));
  return only && lines.length === 1 ? lines[0] : null;
}

/** @type {(body: Bytes, sum: string) => boolean} */
const givesSHA256 = (body, sum) => bodyTerms(body, []).terms.some(({ field, value }) => field === "sha256" && value === sum);

/**
 * Says under which name a body gives a SHA-256.
 * @type {(body: Bytes, wanted: {sum: string, name: string}) => string}
 */
function loggedName(body, { sum, name }) {
  const names = checksumLines(latin1(body)).lines.filter((line) => line.sum === sum && line.name).map((line) => line.name);
  if (name && names.some((logged) => baseName(logged) === baseName(name))) return sameName;
  if (names.length === 0) return "as its SHA-256";
  return `as its SHA-256, under ${name ? "another" : "the"} name: “${(asText(fromLatin1(names[0])) ?? names[0]).slice(0, 200)}”`;
}

/**
 * Returns the query for a log's bodies, the exact entries that it takes, and whether it takes only those.
 * @type {(input: Input, limit: number) => Promise<{query: Query, entries: Bytes[], only: boolean}>}
 */
export async function bodyQuery({ text, file }, limit) {
  const checksum = file ? { sum: await fileSHA256(file), name: byteString(file.name) } : pastedChecksum(text);
  const readings = file && checksum ? await fileReadings(file, checksum.sum, limit) : pasteReadings(text);
  const ways = likenesses.filter(({ applies }) => !file && applies(text)).map((way) => ({ ...way, paste: way.reduce(text) }));

  /** @type {(body: Bytes) => Resemblance | null} */
  function compare(body) {
    const rank = readings.findIndex(({ entry }) => equal(entry, body));
    if (rank >= 0) return { how: readings[rank].how, digest: readings[rank].digest, rank };
    const shown = ways.length > 0 ? asText(body) : null, way = ways.find(({ reduce, paste }) => shown !== null && reduce(shown) === paste);
    if (way) return { how: way.how, rank: readings.length };
    if (!checksum || !givesSHA256(body, checksum.sum)) return null;
    const how = loggedName(body, checksum);
    return { how, digest: true, rank: readings.length + (how === sameName ? 1 : 2) };
  }

  /** @type {Query["lead"]} */
  async function lead(listed) {
    const { entry } = readings[0], byDigest = checksum ? [{ field: "sha256", value: checksum.sum }] : [];
    if (checksum && givesSHA256(entry, checksum.sum)) return { terms: [byDigest], sure: true };
    // An entry with these very bytes has their terms. One that only resembles a paste may not.
    const own = bodyTerms(entry, listed).terms;
    if (own.length > 0) return { terms: own.map((term) => [term, ...byDigest]), sure: file !== null };
    return checksum && { terms: [byDigest], sure: false };
  }

  return {
    query: { compare, lead, computed: file && checksum ? "SHA-256 " + checksum.sum : undefined },
    entries: readings.map(({ entry }) => entry),
    only: !checksum && ways.length === 0,
  };
}
