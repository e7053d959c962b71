/* The rows of a function's two listings: instructions and source lines. */
import { labelOf } from "./code_costs.js";
import { CodeSearch } from "./code_search.js";
import { SOURCE_KIND } from "./data.js";
import { html, span } from "./dom.js";
import { counted, heat, percent } from "./format.js";
import { sumBy } from "./tree.js";

/** @typedef {import("./tree.js").Weights} Weights */

const ARROW_SIGNS = ["", "↑", "↓", "→", "←"];
const CHARACTER_WIDTH = 7.5, COLUMN_GAP = 10;
const BRACKETS = ["", "open", "inside", "close", "open close", "gap"];

/** @param {string} name @param {Weights} sums @param {number} key @param {number} all */
function cost(name, { period, samples }, key, all) {
	return samples[key]
		? html("span", { class: name, "--heat": heat(period[key], all), title: counted(samples[key], "sample") }, percent(period[key], all).slice(0, -1))
		: span(name);
}

export class CodeRows {
	/** @param {import("./app.js").App} app @param {import("./code_costs.js").CodeCosts} costs */
	constructor(app, costs) {
		const { code } = costs;
		this.app = app;
		this.costs = costs;
		this.hasCalls = costs.calls.samples.some(Boolean);
		/** These are of the whole recording, so a selection hides them. Widths are in pixels. */
		this.columns = code.columns.filter(({ cells }) => !app.selection.isNarrowed && cells.some(Boolean)).map(({ title, cells }) => ({
			title, cells, width: cells.reduce((most, cell) => Math.max(most, cell.length), title.length) * CHARACTER_WIDTH + COLUMN_GAP }));
		this.targets = new Set(code.jump);
		this.search = new CodeSearch(code, app.state.find);
		this.loops = costs.nested(code.loops, code.loop);
		/** @param {number} index */
		const caseOf = (index) => code.caseOf[index] ?? -1;
		this.cases = code.caseOf.length ? { self: sumBy(costs.self, costs.count, caseOf), withCalls: costs.within(costs.count, caseOf) } : null;
		/** @type {number[]} For each source row, the heading of its file. */
		this.fileOf = [];
		code.source.kind.forEach((kind, row) => this.fileOf.push(kind === SOURCE_KIND.file ? row : this.fileOf[row - 1]));
		const count = code.source.kind.length;
		/** @param {(index: number) => number} rowOf */
		const sums = (rowOf) => ({ self: sumBy(costs.self, count, rowOf), calls: costs.under(count, rowOf) });
		this.lines = sums((index) => code.sourceRow[index]);
		this.files = sums((index) => this.fileOf[code.sourceRow[index]]);
		this.linesWithCode = new Set(code.sourceRow);
	}

	/** @param {(column: {title: string, cells: string[]}) => string} textOf */
	cells(textOf) {
		return this.columns.map((column) => html("span", { class: "figure", "--width": `${column.width}px` }, textOf(column)));
	}

	/** @param {string} title @param {boolean} [hasColumns] */
	heading(title, hasColumns) {
		return html("div", { class: "row heading" },
			html("span", { class: "cost", title: "Share of the function's own samples" }, "Self %"),
			this.hasCalls && html("span", { class: "calls", title: "Under the call, as a share of the function with all that it calls" }, "Calls %"),
			hasColumns && this.cells((column) => column.title),
			span("title", title));
	}

	/** @param {{self: Weights, calls: Weights}} sums @param {number} key */
	figures({ self, calls }, key) {
		return [cost("cost", self, key, this.costs.period), this.hasCalls && cost("calls", calls, key, this.costs.periodWithCalls)];
	}

	/** Of the code that only this label leads to. @param {number} index */
	caseCost(index) {
		if (!this.cases?.withCalls.samples[index]) return "";
		const self = this.cases.self.period[index], withCalls = this.cases.withCalls.period[index];
		return `: ${percent(self, this.costs.period)} in all` +
			(withCalls > self ? `, ${percent(withCalls, this.costs.periodWithCalls)} with calls` : "");
	}

	/** @param {number} index */
	remarks(index) {
		const { code, period } = this.costs;
		const remarks = [];
		for (let id = code.loop[index]; code.loops[id]?.first === index; id = code.loops[id].parent)
			remarks.unshift(span("remark loop", code.loops[id].name, period > 0 && `: ${percent(this.loops.period[id], period)}`,
				!this.app.selection.isNarrowed && code.loops[id].findings));
		return [
			code.cases[index] && span("remark case", code.cases[index], this.caseCost(index)),
			...remarks,
			code.inline[index] !== (code.inline[index - 1] ?? 0) && span("remark", `in ${code.inlines[code.inline[index]].name}`),
			!this.app.selection.isNarrowed && code.remarks[index] && span("remark", code.remarks[index]),
		];
	}

	/** @param {number} index @param {number} cursor */
	instruction(index, cursor) {
		const { code } = this.costs;
		const [, mnemonic, operands] = /** @type {string[]} */ (/^(\S*)(.*)$/s.exec(code.text[index]));
		const brackets = [...code.brackets.slice(index * code.levels, (index + 1) * code.levels)];
		const isLinked = code.sourceRow[index] === code.sourceRow[cursor] && code.source.line[code.sourceRow[index]] > 0;
		return html("div", { class: `row${isLinked ? " linked" : ""}${index === code.parts[1]?.first ? " part" : ""}`, "data-found": this.search.instructions[index] },
			this.figures(this.costs, index),
			this.cells((column) => column.cells[index]),
			brackets.map((bracket) => span(`bracket ${BRACKETS[Number(bracket)]}`)),
			span(this.targets.has(index) ? "label target" : "label", labelOf(code, index)),
			span("sign", ARROW_SIGNS[code.arrow[index]]),
			span("text", span("mnemonic", mnemonic), operands),
			this.remarks(index));
	}

	/** @param {number} row */
	source(row) {
		const { kind, line, text } = this.costs.code.source;
		if (kind[row] === SOURCE_KIND.file) {
			const path = text[row] ?? "(no line is known)", name = path.slice(path.lastIndexOf("/") + 1);
			return html("div", { class: "row file", title: path, "data-found": this.search.rows[row] }, this.figures(this.files, row), span("title", name), span("remark", path.slice(0, -name.length)));
		}
		return html("div", { class: this.linesWithCode.has(row) ? "row" : "row faint", "data-found": this.search.rows[row] },
			this.figures(this.lines, row), span("number", kind[row] === SOURCE_KIND.gap ? "⋮" : String(line[row] || "?")), span("text", text[row]));
	}

	/** "a.c:12", or "". @param {number} index */
	position(index) {
		const { source, sourceRow } = this.costs.code, row = sourceRow[index];
		return source.line[row] ? `${source.text[this.fileOf[row]]?.split("/").pop()}:${source.line[row]}` : "";
	}
}
