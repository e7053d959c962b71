/*
 * The blocks that hotlens writes into the page: JSON, deflated, in base 64. Tables are stored by
 * column, and -1 is the id of nothing.
 */

/**
 * @typedef {object} Samples The block "samples".
 * @property {{name: string, isTime: boolean, isImprecise: boolean, isPresampled: boolean, isHidden: boolean, runs: number[][],
 *   whole: {samples: number, period: number, lost: number}}[]} events A hidden one is of a run that is only compared.
 *   `runs` has the events to compare, before and after; a side is empty if one of its runs lacks the event. `whole` ignores
 *   filters. Both are there only with a baseline.
 * @property {number[]} quantiles Student's, for 95%, at even steps of the inverse of the degrees of freedom from 0 to 1.
 * @property {{tid: number, name: string}[]} threads One for each name of a thread.
 * @property {{start: number, slice: number, count: number}} time In seconds; no slices if untimed.
 * @property {string[]} binaries
 * @property {{name: string[], shortName: string[], isOwn: number[], binary: number[], kind: number[], whole: number[], match: number[], inKernel: number[], state: number[]}} functions
 *   `state` is the THREAD_STATE of a stack that ends there, and is empty without wall time.
 *   `whole` is the function that a cold part belongs to; `match` is shared across builds.
 *   A short name is empty if the name stays whole.
 * @property {boolean} opensFolded Whether the runtime is at first folded into the user's own code.
 * @property {{function: number[], parent: number[]}} inlines
 * @property {{function: number[], offset: number[], inline: number[]}} frames
 * @property {{back: number[], frame: number[]}} nodes Every stack, as a tree: a parent is so many nodes back.
 * @property {{step: number[], event: number[], thread: number[], slice: number[], access: number[],
 *   samples: number[], period: number[], squares?: number[]}} rows `step` leads from the node of the row before; `access` is
 *   empty without cache lines. `squares`, the sum of the squared periods, is there only with a baseline.
 * @property {{lineSize: number, contention: string, lines: CacheLine[]}} cache
 */

/**
 * @typedef {object} CacheLine
 * @property {string} address
 * @property {string} verdict
 * @property {string} objects A line of text for each.
 * @property {{offset: number, size: number, name: ?string, type: ?string, sharing: number}[]} fields
 * @property {{offset: number, function: number, at: number, cycles: number}[]} latencies
 */

/**
 * @typedef {object} About The block "about".
 * @property {string} title
 * @property {[string, string][]} facts
 * @property {string[]} omissions
 * @property {string[]} warnings
 * @property {boolean} hasSource
 * @property {string[]} problems Why functions have no code.
 * @property {number[]} problemOf By function.
 */

/**
 * @typedef {object} Code The block "code-ID", of one function with its cold part.
 * @property {{function: number, address: string, first: number}[]} parts
 * @property {number[]} size By instruction, as is every array up to `remarks`.
 * @property {number[]} offset In its part; readCode adds it.
 * @property {string[]} text
 * @property {number[]} arrow
 * @property {number[]} jump The instruction that it leads to.
 * @property {number[]} exit How it leaves the function; see EXIT.
 * @property {number[]} callee The function that it names; past a PLT stub, if the page has that.
 * @property {number[]} loop
 * @property {number[]} inline
 * @property {number[]} sourceRow
 * @property {number[]} caseOf The label of the case that alone leads to it; empty without jump tables.
 * @property {string[]} cases
 * @property {string[]} remarks Of the whole recording.
 * @property {{title: string, cells: string[]}[]} columns Figures of the whole recording, with a cell for each instruction.
 * @property {string} note What a reader must know about those, or "".
 * @property {number} levels
 * @property {string} brackets A digit for each instruction and level.
 * @property {{name: string, findings: string, first: number, parent: number, depth: number}[]} loops
 * @property {{name: string, site: string, parent: number, depth: number}[]} inlines
 * @property {{kind: number[], line: number[], text: (string | null)[]}} source
 */

export const FUNCTION_KIND = { real: 0, inlined: 1, unknown: 2, leftOut: 3 };
export const THREAD_STATE = { running: 0, runnable: 1, blocked: 2 };
export const EXIT = { none: 0, direct: 1, indirect: 2, toKernel: 3 };
export const SOURCE_KIND = { file: 0, line: 1, gap: 2 };
export const ACCESS_KIND = { load: 0, contended: 1, store: 2 };

/**
 * What a row's `access` stands for, unless it is -1. The line after the last has the contended loads of all others.
 * @param {Samples} profile @param {number} access
 */
export function splitAccess({ cache }, access) {
	const byte = Math.floor(access / 3);
	return { line: Math.floor(byte / cache.lineSize), offset: byte % cache.lineSize, kind: access % 3 };
}

/** @param {string} id @returns {Promise<unknown>} */
export async function readBlock(id) {
	const letters = atob(document.getElementById(id)?.textContent ?? "");
	const bytes = new Uint8Array(letters.length);
	for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
	const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
	const text = await new Response(inflated).text();
	// hotlens writes a backslash as \x5c where it could be taken for an escaped byte.
	return JSON.parse(text.replaceAll("\\\\x5c", "\\\\"));
}

/** Null if the page lacks it. @param {number} id */
export async function readCode(id) {
	if (!document.getElementById(`code-${id}`)) return null;
	const code = /** @type {Code} */ (await readBlock(`code-${id}`));
	let next = 0;
	code.offset = code.size.map((size, index) => {
		const offset = index === code.parts[1]?.first ? 0 : next;
		next = offset + size;
		return offset;
	});
	return code;
}
