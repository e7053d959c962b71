/* A function's source beside its instructions, with one cursor for both. */
import { toFunction } from "./address.js";
import { Arrows } from "./arrows.js";
import { labelOf } from "./code_costs.js";
import { CodeRows } from "./code_rows.js";
import { CodeSearch } from "./code_search.js";
import { EXIT, FUNCTION_KIND } from "./data.js";
import { html, onKeys, setChildren, span, svg } from "./dom.js";
import { amount, counted, heat, percent } from "./format.js";
import { List } from "./list.js";
import { heaviest } from "./tree.js";

const LISTED_CALLEES = 3, LEAST_CALLEE = 0.001, MARK_LIMIT = 200;

export class CodePanes {
	/** @param {import("./app.js").App} app @param {import("./code_costs.js").CodeCosts} costs @param {number} start */
	constructor(app, costs, start) {
		const { code } = costs;
		this.app = app;
		this.costs = costs;
		this.ranked = costs.ranked();
		this.rows = new CodeRows(app, costs);
		const arrows = new Arrows(code.jump, innerWidth);
		/** @type {List} */
		this.instructions = new List({
			id: "instructions", label: "Instructions", count: costs.count,
			row: (index) => this.rows.instruction(index, this.instructions.cursor),
			overlay: (first, end) => arrows.draw(first, end, this.instructions.cursor),
			moved: (index) => this.moveTo(index),
			opened: (index) => this.follow(index),
		});
		this.source = new List({
			id: "source", label: "Source", count: code.source.kind.length,
			row: (row) => this.rows.source(row),
			moved: (row) => this.moveToLine(row),
			opened: () => this.instructions.element.focus(),
		});
		this.found = html("output", { id: "found" });
		this.status = html("div", { class: "status", id: "instruction-status" });
		const longestLabel = Math.max(...code.parts.map((_, part) => labelOf(code, (code.parts[part + 1]?.first ?? costs.count) - 1).length));
		const listing = html("div", {
			class: "pane listing", "--arrows": `${arrows.width}px`, "--label": `${longestLabel}ch`,
			"--levels": code.levels, "--figures": this.rows.hasCalls ? 2 : 1,
			"--columns": `${this.rows.columns.reduce((sum, { width }) => sum + width, 0)}px`,
		}, this.rows.heading("Instructions", true), html("div", { class: "with-map" }, this.instructions.element, this.heatMap()));
		const lastLine = code.source.line.reduce((last, line) => Math.max(last, line), 0);
		const hasText = code.source.text.some((text, row) => text !== null && code.source.line[row]);
		const sourceTitle = hasText ? "Source" : app.profile.about.hasSource ? "Source not found" : "Source left out";
		this.element = html("div", { class: "code" }, html("div", { class: "panes" },
			lastLine > 0 && html("div", { class: `pane listing source${hasText ? "" : " bare"}`, "--digits": `${String(lastLine).length}ch` }, this.rows.heading(sourceTitle), this.source.element), listing), this.status);
		this.instructions.element.classList.add("primary");
		onKeys(this.element, {
			H: () => this.moveTo(this.ranked[0] ?? 0),
			"]": () => this.tour(1),
			"[": () => this.tour(-1),
			n: () => this.find(1),
			N: () => this.find(-1),
		});
		this.show(start);
	}

	/** Where the heat lies in the whole function. */
	heatMap() {
		const { count, self, calls, period, periodWithCalls } = this.costs;
		const marks = this.ranked.slice(0, MARK_LIMIT).reverse().map((index) => svg("path", {
			d: `M0 ${index + 0.5}h1`, class: self.samples[index] ? "cost" : "calls",
			opacity: self.samples[index] ? heat(self.period[index], period) : heat(calls.period[index], periodWithCalls),
		}));
		const map = svg("svg", { class: "map", "--count": count, viewBox: `0 0 1 ${count}`, preserveAspectRatio: "none", "aria-hidden": "true" }, ...marks);
		map.onclick = ({ clientY }) => {
			const { top, height } = map.getBoundingClientRect();
			const pointed = (clientY - top) / height * count;
			this.moveTo(this.ranked.find((index) => Math.abs(index + 0.5 - pointed) < count / height * 5) ?? Math.floor(pointed));
		};
		return map;
	}

	/** @param {number} index @param {number} [row] */
	show(index, row = this.costs.code.sourceRow[index]) {
		this.instructions.show(index);
		this.source.show(row);
		setChildren(this.status, this.describe(index));
		this.count();
	}

	/** @param {number} index @param {number} [row] */
	moveTo(index, row) {
		this.show(index, row);
		this.app.remember({ at: labelOf(this.costs.code, index), inline: "" });
	}

	/** @param {number} row */
	moveToLine(row) {
		const { sourceRow } = this.costs.code;
		const index = this.costs.hottest((other) => sourceRow[other] === row || this.rows.fileOf[sourceRow[other]] === row);
		if (index >= 0) this.moveTo(index, row);
		else this.count();
	}

	/** To the next colder or hotter instruction. @param {number} direction */
	tour(direction) {
		const rank = this.ranked.indexOf(this.instructions.cursor);
		this.moveTo(this.ranked.at(rank < 0 ? 0 : (rank + direction) % this.ranked.length) ?? 0);
	}

	/** Marks and counts what the state's search finds. */
	search() {
		this.rows.search = new CodeSearch(this.costs.code, this.app.state.find);
		this.instructions.draw();
		this.source.draw();
		this.count();
	}

	cursors() {
		return { index: this.instructions.cursor, row: this.source.cursor };
	}

	count() {
		this.found.hidden = !this.app.state.find;
		this.found.value = this.rows.search.describe(this.cursors());
	}

	/** To the next match; false if there is none. @param {number} direction */
	find(direction) {
		const match = this.rows.search.next(this.cursors(), direction);
		if (match) this.moveTo(match.index < 0 ? this.instructions.cursor : match.index, match.row);
		return Boolean(match);
	}

	/**
	 * The function that an instruction leads to, or -1. Samples tell that of an indirect call or of one through the PLT,
	 * but the stubs among them are only on the way, and an interrupt's handler may lie under any instruction.
	 * @param {number} index
	 */
	destination(index) {
		const { code } = this.costs, { name, inKernel, kind } = this.app.profile.functions, exit = code.exit[index];
		if (exit === EXIT.none || exit === EXIT.direct) return code.callee[index];
		const entersKernel = exit === EXIT.toKernel || Boolean(inKernel[code.parts[0].function]);
		const sampled = heaviest(this.costs.calleesOf(index))
			.filter((id) => Boolean(inKernel[id]) === entersKernel && !name[id].endsWith("@plt"));
		const named = code.callee[index], isDefined = named >= 0 && !name[named].endsWith("@plt");
		return isDefined ? named : sampled.find((id) => kind[id] === FUNCTION_KIND.real) ?? sampled[0] ?? named;
	}

	/** @param {number} index */
	follow(index) {
		const { code } = this.costs, callee = this.destination(index);
		this.app.remember({ at: labelOf(code, index) });
		if (code.jump[index] >= 0) this.app.go({ at: labelOf(code, code.jump[index]) });
		else if (callee >= 0) this.app.go(toFunction(this.app.profile, callee));
	}

	/** Where samples went from an instruction, or else where it leads. @param {number} index */
	callees(index) {
		const { app, costs } = this, target = costs.code.callee[index];
		if (!costs.calls.samples[index]) return [target >= 0 && span("callee", "to ", app.functionLink(target))];
		const sums = costs.calleesOf(index), ids = heaviest(sums);
		const listed = ids.filter((id, rank) => !rank || (rank < LISTED_CALLEES && sums.period[id] >= LEAST_CALLEE * costs.periodWithCalls));
		return [
			...listed.map((id) => span("callee", `${percent(sums.period[id], costs.periodWithCalls)} under `, app.functionLink(id))),
			ids.length > listed.length && span("callee faint", `and ${ids.length - listed.length} more`),
		];
	}

	/** @param {number} index */
	describe(index) {
		const { app, costs } = this, { code, self } = costs;
		const part = code.parts[Number(index >= code.parts[1]?.first)];
		const stack = [];
		for (let id = code.inline[index]; id > 0; id = code.inlines[id].parent)
			stack.push(`${code.inlines[id].name}, inlined at ${code.inlines[id].site || "an unknown line"}`);
		return [
			span("name", `0x${(BigInt(part.address) + BigInt(code.offset[index])).toString(16)}`),
			span("figures", `${counted(self.samples[index], "sample")} · ${amount(app.selection.event, self.period[index])} · ` +
				`${percent(self.period[index], app.selection.period)} of all`),
			this.rows.position(index) && span("faint place", [this.rows.position(index), ...stack, code.inlines[0].name].join(" in ")),
			code.jump[index] >= 0 && app.link({ at: labelOf(code, code.jump[index]) }, {}, `jumps to ${labelOf(code, code.jump[index])}`),
			...this.callees(index),
		];
	}
}
