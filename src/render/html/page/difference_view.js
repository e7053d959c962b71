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
import { sumBy } from "./tree.js";

/** @typedef {import("./flame_boxes.js").Weight} Weight */

const DEVIATIONS = 1.96;

/**
 * With the margin that hotlens diff gives one recording on each side.
 * @param {Weight[]} wholes They tell what a sample weighs on a side that has none. @param {Weight} before @param {Weight} after
 */
function changeOf(wholes, before, after) {
	const [a, b] = [before, after].map((weight, side) => share(weight.period, weight.samples) || share(wholes[side].period, wholes[side].samples));
	const variance = Math.max(a * (before.period + a) + b * (after.period + b), before.period * b + after.period * a);
	const size = after.period - before.period, margin = DEVIATIONS * Math.sqrt(variance);
	return { size, margin, verdict: Math.abs(size) <= margin ? "noise" : size > 0 ? "more" : "less" };
}

/** @param {{isTime: boolean}} event @param {number} size */
function signed(event, size) {
	return (size < 0 ? "−" : "+") + amount(event, Math.abs(size));
}

/** @param {Selection[]} selections @param {Weight} before @param {Weight} after */
function describeChange(selections, before, after) {
	const { event } = selections[1], { size, margin, verdict } = changeOf(selections, before, after);
	const ratio = before.period ? `${size < 0 ? "−" : "+"}${Math.abs(100 * size / before.period).toFixed(1)}%` : "new";
	return `${amount(event, before.period)} → ${amount(event, after.period)} · ${signed(event, size)} ± ${amount(event, margin)} · ` +
		(verdict === "noise" ? "within noise" : ratio);
}

/** By each function's own samples. @param {import("./app.js").App} app @param {Selection[]} selections */
function changeTable(app, selections) {
	const { profile } = app, { event } = selections[1];
	const [before, after] = selections.map((selection) => {
		const sums = sumBy(selection.byFunction().self, profile.count, (id) => profile.functions.match[id]);
		return (/** @type {number} */ id) => ({ period: sums.period[id], samples: sums.samples[id] });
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
		{ name: "before", title: "Before", value: (id) => before(id).period, cell: (id) => amount(event, before(id).period) },
		{ name: "after", title: "After", value: (id) => after(id).period, cell: (id) => amount(event, after(id).period) },
		...nameColumns(app),
	], ids, { moved: () => {}, opened: (id) => app.go(toFunction(profile, id)) });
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
