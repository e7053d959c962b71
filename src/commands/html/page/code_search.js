/* Finds a text in all that a function's two listings show. */
import { labelOf } from "./code_costs.js";
import { matcher } from "./profile.js";

/** @typedef {{index: number, row: number}} Match An instruction, or -1 for a source row that has none. */

/**
 * Tells for each instruction whether its text, label, case or loop matches, or it enters an inlined call that does.
 * @param {import("./data.js").Code} code @param {string} search
 */
function matchingInstructions(code, search) {
	const matches = matcher(search), targets = new Set(code.jump);
	/** @type {number[]} By inlined call: the innermost one at or around it whose name matches, or 0. */
	const named = [];
	code.inlines.forEach(({ name, parent }, id) => named.push(id && (matches(name) ? id : named[parent])));
	const loops = new Set(code.loops.filter(({ name }) => matches(name)).map(({ first }) => first));
	return code.text.map((text, index) => {
		const label = labelOf(code, index), call = named[code.inline[index]];
		return Boolean(matches(text) || label === search.toLowerCase() || (targets.has(index) && matches(label)) || loops.has(index) ||
			(code.cases[index] && matches(code.cases[index])) || (call && call !== named[code.inline[index - 1]]));
	});
}

export class CodeSearch {
	/** @param {import("./data.js").Code} code @param {string} search */
	constructor(code, search) {
		const matches = matcher(search);
		this.instructions = search ? matchingInstructions(code, search) : [];
		this.rows = search ? code.source.text.map((text) => Boolean(text && matches(text))) : [];
		const waiting = new Set([...this.rows.keys()].filter((row) => this.rows[row]));
		/** @type {Match[]} In the order of the instructions, where a line counts at its first; then the other lines. */
		this.matches = [];
		code.sourceRow.forEach((row, index) => (waiting.delete(row) || this.instructions[index]) && this.matches.push({ index, row }));
		for (const row of waiting) this.matches.push({ index: -1, row });
	}

	/** The place in `matches` of the one under the cursors, or -1. @param {Match} cursor */
	placeOf({ index, row }) {
		return this.matches.findIndex((match) => match.row === row && (match.index < 0 || match.index === index));
	}

	/** @param {Match} cursor @param {number} direction @returns {Match | undefined} */
	next(cursor, direction) {
		const { matches } = this, place = this.placeOf(cursor);
		if (place >= 0) return matches.at((place + direction) % matches.length);
		const after = matches.findIndex(({ index }) => index < 0 || index > cursor.index);
		return matches.at(Math.max(after, 0) - Number(direction < 0));
	}

	/** @param {Match} cursor */
	describe(cursor) {
		const place = this.placeOf(cursor), count = this.matches.length;
		return place >= 0 ? `${place + 1} of ${count}` : count > 1 ? `${count} matches` : count ? "1 match" : "no match";
	}
}
