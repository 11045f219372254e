// The lines that sha256sum and its like write (docs/reference/search-format.md). Texts and names are byte strings.

/** @typedef {{sum: string, name: string}} Checksum */

const ownLine = /^\\?(?<sum>[0-9a-f]{64}) [ *](?<name>[^\n]+)\n?$/;
const gnuLine = /^\\?(?<sum>[0-9a-fA-F]{64})(?:[ \t][ *]?(?<name>.+)|[ \t]?)$/s;
const bsdLine = /^\\?SHA(?:2-)?256 ?\((?<name>.+)\)[ \t]*=[ \t]*(?<sum>[0-9a-fA-F]{64})[ \t]*$/s;

/** @type {(form: RegExp, line: string) => Checksum | null} */
function readChecksum(form, line) {
  const { sum, name = "" } = form.exec(line)?.groups ?? {};
  if (!sum) return null;
  // Only a line that starts with a backslash has escapes.
  return { sum: sum.toLowerCase(), name: line[0] === "\\" ? name.replace(/\\([\\nr])/g, (_, c) => (c === "n" ? "\n" : c === "r" ? "\r" : c)) : name };
}

/**
 * Reads a whole entry as `kiln add --digest` spells it. A CR before the LF is then part of the name.
 * @param {string} text
 */
export const ownChecksum = (text) => readChecksum(ownLine, text);

/**
 * Returns the checksum lines of a text, and whether all its other lines are empty. A bare digest has the name "".
 * @param {string} text
 */
export function checksumLines(text) {
  const filled = text.replace(/^\xef\xbb\xbf/, "").split("\n").map((line) => line.replace(/\r$/, "").replace(/^[ \t]+/, "")).filter(Boolean);
  const lines = filled.flatMap((line) => readChecksum(gnuLine, line) ?? readChecksum(bsdLine, line) ?? []);
  return { lines, only: lines.length === filled.length };
}

/** @param {string} path */
export const baseName = (path) => path.slice(Math.max(path.lastIndexOf("/"), path.lastIndexOf("\\")) + 1);
