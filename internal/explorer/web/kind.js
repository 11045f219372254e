// What entries mean. The rest of the page knows only this interface.
import { about } from "./about.js";
import { bytesKind } from "./kind-bytes.js";
import { ctKind } from "./kind-ct.js";
import { eventsKind } from "./kind-events.js";
import { rekorKind } from "./kind-rekor.js";
import { trailKind } from "./kind-trail.js";
/** @import { Attempt } from "./api.js" */
/** @import { Bytes } from "./bytes.js" */
/** @import { PublishedKey } from "./key-file.js" */
/** @import { Rules, Term } from "./terms.js" */

/**
 * What the visitor typed or chose. With digest, a file stands for its SHA-256 and
 * name. With sure, no doubt holds back an add.
 * @typedef {{text: string, file: File | null, digest: boolean, sure: boolean}} Input
 *
 * How an entry differs from the input. A lower rank is nearer, and 0 is the nearest that there
 * can be. For a file, digest says whether the entry has its SHA-256 or its contents.
 * @typedef {{how: string, rank: number, digest?: boolean}} Resemblance
 *
 * Terms that lead to the input's entries: those that have one term of every list. It is
 * sure if no other entry can resemble the input, unless the index names it as unread.
 * @typedef {{terms: Term[][], sure: boolean}} Lead
 *
 * What Find looks for.
 * @typedef {object} Query
 * @property {(leaf: Bytes) => Resemblance | null} compare
 * @property {(listed: string[]) => Promise<Lead | null>} lead for an index with those fields
 * @property {(signal: AbortSignal) => Promise<number | null>} [ask] asks the write side for an entry's index
 * @property {Bytes[]} [hashes] the leaf hashes of all that compare takes, if they are known
 * @property {boolean} [several] whether a visitor wants every match
 * @property {string} [computed] the hash that the page made of the input, after its name
 * @property {string} [caveat] goes with every answer
 *
 * A leaf in its two parts, and what its header says. A value that it lacks is "".
 * @typedef {{header: Bytes, body: Bytes, time: string, writer: string, identity: string}} Attribution
 *
 * A leaf as the kiln command prints it. It has no entry if the tree doesn't hash all of that.
 * @typedef {{entry?: Bytes, text: string, details?: object}} Report
 *
 * @typedef {object} Kind
 * @property {string} [title] names a log of a kind that its key signs, with an article
 * @property {string} bundleDir
 * @property {string} prompt says what to paste
 * @property {string} unchecked says what the page leaves unchecked
 * @property {boolean} digests whether a file's digest can be an entry
 * @property {number} [maxBytes] the size above which a file can be added only as its digest
 * @property {(leaf: Bytes) => Attribution | null} [attribution] is null for a leaf with no header. Headers' times never go back.
 * @property {boolean} [removable] whether bodies are kept apart, and can be erased. Such a kind's functions take a leaf as entries.js gives it.
 * @property {(leaf: Bytes) => Bytes} [hashed] returns the part of such a leaf that the tree hashes
 * @property {(leaf: Bytes) => number} [loggedAt] in milliseconds since 1970, or 0 for a leaf with no time
 * @property {(leaf: Bytes) => boolean} [recognizes] whether a leaf of a log that is read as plain bytes has this kind's form
 * @property {Rules} rules give the terms to search by
 * @property {(bundle: Bytes) => Bytes[]} split returns the bytes that the tree hashes, for each entry
 * @property {(leaf: Bytes) => string} summary
 * @property {(leaf: Bytes) => Promise<[string, string][] | null>} fields
 * @property {(leaf: Bytes) => Promise<Report>} report
 * @property {(input: Input) => Promise<Query>} query
 * @property {(input: Input, attempt: Attempt) => Promise<{index: unknown, duplicate: boolean, matches: (leaf: Bytes) => boolean}>} [add] is absent if only another program can
 * @property {(json: any) => PublishedKey[]} [publishedKeys] reads the file in which such logs publish their keys, and returns none for any other
 */

export const kinds = [bytesKind, ctKind, eventsKind, rekorKind, trailKind];

/** The kinds that a log's key vouches for, in a line of each checkpoint. */
export const signedKinds = kinds.filter(({ attribution }) => attribution);

/** The kind that log.json gives. It says where the bundles are, and what the write side takes. */
export const kind = kinds.find(({ rules }) => rules.kind === about.kind) ?? bytesKind;

/**
 * Returns the kind by which a checkpoint's entries are read. Anyone can put an
 * event's text in another log, so for that only the word of the log's key counts.
 * @param {Kind | null} signed the kind that the key gives the log, if any
 */
export const kindToShow = (signed) => (kind === ctKind ? kind : signed ?? (signedKinds.includes(kind) ? bytesKind : kind));

/**
 * Reports whether a leaf has a trail's form, and isn't read as one. A server could hide every body by dropping the kind line.
 * @type {(shown: Kind, leaf: Bytes) => boolean}
 */
export const mayHideABody = (shown, leaf) => !signedKinds.includes(shown) && kinds.some((other) => other.removable && other.recognizes?.(leaf));

/**
 * Reports whether a leaf that is read as plain bytes may be another kind's, whose terms would then be missed.
 * @type {(shown: Kind, leaf: Bytes) => boolean}
 */
export const mayBeOfAnotherKind = (shown, leaf) => shown === bytesKind && kinds.some((other) => other.recognizes?.(leaf));
