/* This recording against its baseline. Changes are absolute, so one faster function makes no other look slower. */
import { toFunction } from "./address.js";
import { html, span, toggle } from "./dom.js";
import { Boxes } from "./flame_boxes.js";
import { FlameGraph } from "./flame_graph.js";
import { shapeToggles } from "./flame_view.js";
import { amount, share } from "./format.js";
import { nameColumns } from "./functions_view.js";
import { Selection, wholeEvent } from "./selection.js";
import { Table } from "./table.js";
import { sumBy, weightAt } from "./tree.js";

/** @typedef {import("./flame_boxes.js").Weight} Weight */

const DEVIATIONS = 1.959964;

/**
 * One side's cost with its share of the lost samples, the least and most that those could make it, and what a sample weighs.
 * @param {Selection} selection @param {Weight} weight
 */
function summarise({ event: { whole } }, { period, squares }) {
	return {
		mean: period + period * share(whole.lost, whole.period),
		least: period + (period < whole.period ? 0 : whole.lost),
		most: period + whole.lost,
		step: share(squares, period) || share(whole.period, whole.samples),
	};
}

/**
 * This is change_estimate of hotlens diff, for one recording on each side.
 * @param {Selection[]} selections @param {Weight} before @param {Weight} after
 */
function changeOf(selections, before, after) {
	const a = summarise(selections[0], before), b = summarise(selections[1], after);
	const variance = Math.max(a.step * (a.mean + a.step) + b.step * (b.mean + b.step), a.mean * b.step + b.mean * a.step);
	const size = b.mean - a.mean, [lower, higher] = size > 0 ? [a, b] : [b, a];
	const margin = DEVIATIONS * Math.sqrt(variance) + (higher.mean - higher.least) + (lower.most - lower.mean);
	return { from: a.mean, to: b.mean, size, margin, verdict: Math.abs(size) <= margin ? "noise" : size > 0 ? "more" : "less" };
}

/** @param {{isTime: boolean}} event @param {number} size */
function signed(event, size) {
	return (size < 0 ? "−" : "+") + amount(event, Math.abs(size));
}

/** @param {Selection[]} selections @param {Weight} before @param {Weight} after */
function describeChange(selections, before, after) {
	const { event } = selections[1], { from, to, size, margin, verdict } = changeOf(selections, before, after);
	const ratio = from ? `${size < 0 ? "−" : "+"}${Math.abs(100 * size / from).toFixed(1)}%` : "new";
	return `${amount(event, from)} → ${amount(event, to)} · ${signed(event, size)} ± ${amount(event, margin)} · ` +
		(verdict === "noise" ? "within noise" : ratio);
}

/** By each function's own samples. @param {import("./app.js").App} app @param {Selection[]} selections */
function changeTable(app, selections) {
	const { profile } = app, { event } = selections[1];
	const [before, after] = selections.map((selection) => {
		const sums = sumBy(selection.byFunction().self, profile.count, (id) => profile.functions.match[id]);
		return (/** @type {number} */ id) => weightAt(sums, id);
	});
	/** @param {number} id */
	const change = (id) => changeOf(selections, before(id), after(id));
	const ids = [...profile.functions.name.keys()].filter((id) => before(id).samples || after(id).samples);
	return new Table(app, [
		{
			name: "change", title: "Self change", value: (id) => Math.abs(change(id).size),
			cell: (id) => span(change(id).verdict, signed(event, change(id).size), change(id).verdict === "noise" && " ~"),
		},
		{ name: "margin", title: "±", value: (id) => change(id).margin, cell: (id) => amount(event, change(id).margin) },
		{ name: "before", title: "Before", value: (id) => change(id).from, cell: (id) => amount(event, change(id).from) },
		{ name: "after", title: "After", value: (id) => change(id).to, cell: (id) => amount(event, change(id).to) },
		...nameColumns(app),
	], ids, { opened: (id) => app.go(toFunction(profile, id)) });
}

/** @param {import("./app.js").App} app */
export function differenceView(app) {
	const { profile, state, selection: { event, scope } } = app;
	if (event.baseline < 0) return [html("p", { class: "empty" }, `The baseline has no samples of ${event.name}.`)];
	const selections = [event.baseline, scope.event].map((id) => new Selection(profile, wholeEvent(id)));
	const sides = selections.map((selection) => selection.callTree({ inlines: !state.noinlines, matched: true }));
	const [before, after] = state.widths ? [0, 1] : [1, 0];
	const graph = new FlameGraph(app, new Boxes(state.widths ? sides : sides.reverse(), !!state.inverted), {
		figures: ({ weights }) => describeChange(selections, weights[before], weights[after]),
		paint({ weights }) {
			const { size, verdict } = changeOf(selections, weights[before], weights[after]);
			return { class: verdict, "--heat": Math.sqrt(share(Math.abs(size), Math.max(weights[0].period, weights[1].period))) };
		},
	});
	const table = changeTable(app, selections);
	table.refresh();
	const search = app.searchField("search", "Search, or /pattern/", () => {
		graph.draw();
		table.refresh();
	});
	return [
		html("div", { class: "toolbar" }, search, shapeToggles(app),
			toggle("widths", "Widths of the baseline", !!state.widths, (isOn) => app.go({ widths: isOn ? "baseline" : "" })),
			span("legend", span("more", "more"), span("less", "less"), span("noise", "within noise (~)"))),
		html("div", { class: "panes stacked" }, graph.element, table.element),
		html("p", { class: "faint note" }, "The whole of one recording on each side. The 95% margins hold the noise of sampling, " +
			"not that from run to run: for that, give several recordings to hotlens diff."),
	];
}
