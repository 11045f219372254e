// Fetching the files that hold a trail's bodies (docs/reference/trail-format.md). Nothing here is verified yet.
import { CheckFailed, latin1, orElse, readItems } from "./bytes.js";
import { tileWidth } from "./merkle.js";
import { NotATile, fetchFile, isMissing, isPageOfText, tilePath } from "./tiles.js";
/** @import { Bytes, Reader } from "./bytes.js" */
/** @import { Answer } from "./http.js" */

/**
 * An entry's salt, identity and body, or else a marker: the index of the entry that is said to have removed them.
 * @typedef {Bytes | number} BodyRecord
 *
 * The entries that one round added to one bundle, and the path of their small file.
 * @typedef {{start: number, end: number, path: string}} Run
 *
 * A run's records, and the file that they came from.
 * @typedef {{path: string, records: BodyRecord[]}} RunRecords
 */

/** Room for all the records of the largest round. */
const maxBodyFileBytes = 33 << 20;

/** What the page keeps of the files that it has read. No cache may hold a body for over a minute after its erasure. */
const keptBodyFiles = 64, keptBodyBytes = 40 << 20, bodyFileLife = 60_000;

/** @param {number} bundle */
const mergedPath = (bundle) => tilePath(0, bundle, tileWidth).replace("tile/0/", "body/");

/**
 * Returns a bundle's runs, given the time of each leaf. No two rounds have the same one.
 * @type {(bundle: number, times: number[]) => Run[]}
 */
export function runsOf(bundle, times) {
  /** @type {Run[]} */
  const runs = [];
  times.forEach((time, i) => {
    const index = bundle * tileWidth + i;
    if (time !== times[i - 1]) runs.push({ start: index, end: index, path: `${mergedPath(bundle)}.${index}-${time}` });
    runs[runs.length - 1].end++;
  });
  return runs;
}

/** @type {(reader: Reader) => BodyRecord} */
function readRecord(reader) {
  const dataTag = 0, markerTag = 1, tag = reader.uint(1);
  if (tag === markerTag) return reader.uint(8);
  const data = reader.prefixed(4);
  if (tag !== dataTag || data.length === 0) throw new RangeError("it is no record");
  return data;
}

/**
 * Returns null if the file is missing. It stays out of the browser's cache, which no erasure reaches.
 * @type {(path: string, limit?: number) => Promise<Answer | null>}
 */
async function fetchBodyFile(path, limit) {
  const answer = await fetchFile(path, "no-store", limit);
  if (isMissing(answer.status)) return null;
  if (answer.status !== 200) throw new Error(`${path} can't be read: the server answered ${answer.status}.`);
  return answer;
}

/** @type {(path: string, count: number) => Promise<BodyRecord[] | null>} */
async function fetchRecords(path, count) {
  const answer = await fetchBodyFile(path, maxBodyFileBytes);
  if (!answer) return null;
  const records = orElse(null, () => readItems(answer.body, readRecord, count));
  if (records?.length === count) return records;
  throw isPageOfText(answer.headers) ? new NotATile(`${path} can't be read: the server sent a page of text in its place.`)
    : new CheckFailed(`${path} is malformed: it doesn't hold the bodies of its entries.`);
}

/** Returns the indexes that are said to be the latest expiry's. There are two while a copy is between checkpoints. */
export async function fetchExpiryIndexes() {
  const answer = await fetchBodyFile("body/expired");
  return latin1(answer?.body ?? new Uint8Array()).trim().split(/\s+/, 2).filter((word) => /^\d{1,15}$/.test(word)).map(Number);
}

/** BodyFiles finds a run's records in whichever form they are, and keeps a few files for a while. */
export class BodyFiles {
  /** Oldest first. @type {Map<string, {records: Promise<BodyRecord[] | null>, bytes: number}>} */
  #kept = new Map();

  forget() {
    this.#kept = new Map();
  }

  /**
   * Returns a function that reads a run of one bundle, or returns null if neither form is there. A merged
   * file is written before the small ones go, so it is looked for after them, and first if it is likely.
   * @type {(bundle: number, runs: Run[]) => (run: Run) => Promise<RunRecords | null>}
   */
  of(bundle, runs) {
    const first = bundle * tileWidth, full = runs[runs.length - 1].end === first + tileWidth, mayBeMerged = !full || runs.length > 1;
    /** @type {Promise<BodyRecord[] | null> | undefined} */
    let merged;
    /** @type {(run: Run, again: boolean) => Promise<RunRecords | null>} */
    const fromMerged = async ({ start, end }, again) => {
      const path = mergedPath(bundle), looked = merged;
      const all = await (merged ??= this.#records(path, tileWidth)) ?? (again && looked ? await (merged = this.#records(path, tileWidth)) : null);
      return all && { path, records: all.slice(start - first, end - first) };
    };
    return async (run) => {
      const likely = full && mayBeMerged ? await fromMerged(run, false) : null;
      if (likely) return likely;
      const records = await this.#records(run.path, run.end - run.start);
      return records ? { path: run.path, records } : mayBeMerged ? fromMerged(run, true) : null;
    };
  }

  /** @type {(path: string, count: number) => Promise<BodyRecord[] | null>} */
  async #records(path, count) {
    const kept = this.#kept, known = kept.get(path);
    if (known) return known.records;
    const file = { records: fetchRecords(path, count), bytes: 0 };
    kept.set(path, file);
    const records = await file.records.catch(() => null);
    if (!records) kept.delete(path);
    else {
      file.bytes = records.reduce((/** @type {number} */ n, record) => n + (typeof record === "number" ? 0 : record.length), 0);
      this.#trim(path);
    }
    return file.records;
  }

  /** @param {string} added */
  #trim(added) {
    let files = 0, total = 0;
    for (const [path, { bytes }] of [...this.#kept].reverse()) {
      if (++files > keptBodyFiles || (total += bytes) > keptBodyBytes) this.#kept.delete(path);
    }
    setTimeout(() => this.#kept.delete(added), bodyFileLife);
  }
}
