/* This recording against its baseline. Changes are absolute, so one faster function makes no other look slower. */
import { toFunction } from "./address.js";
import { changeOf } from "./change.js";
import { html, span, toggle } from "./dom.js";
import { Boxes } from "./flame_boxes.js";
import { FlameGraph } from "./flame_graph.js";
import { shapeToggles } from "./flame_view.js";
import { amount, counted, share } from "./format.js";
import { nameColumns } from "./functions_view.js";
import { Selection, wholeEvent } from "./selection.js";
import { Table } from "./table.js";
import { noWeights, sumBy, totalsOf, weightAt } from "./tree.js";

/** @param {{isTime: boolean}} event @param {number} size */
function signed(event, size) {
	return (size < 0 ? "−" : "+") + amount(event, Math.abs(size));
}

/** @param {{isTime: boolean}} event @param {ReturnType<typeof changeOf>} change */
function describeChange(event, { from, to, size, margin, verdict }) {
	const ratio = from ? `${size < 0 ? "−" : "+"}${Math.abs(100 * size / from).toFixed(1)}%` : "new";
	return `${amount(event, from)} → ${amount(event, to)} · ${signed(event, size)} ± ${amount(event, margin)} · ` +
		(verdict === "noise" ? "within noise" : ratio);
}

/** By each function's own samples. @param {import("./app.js").App} app @param {Selection[]} selections By run. */
function changeTable(app, selections) {
	const { profile, selection: { event } } = app;
	const runs = selections.map((selection) => {
		const { tree, self } = selection.callTree({ inlines: app.isFolded, matched: true, own: app.isFolded });
		return sumBy(self, profile.count, (node) => tree.key[node]);
	});
	/** @param {number} id */
	const change = (id) => changeOf(profile.data, event.runs, runs.map((sums) => weightAt(sums, id)));
	const ids = [...profile.functions.name.keys()].filter((id) => runs.some(({ samples }) => samples[id]));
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

/** @param {import("./selection.js").WeighedTree[]} runs They share one tree. */
function addUp(runs) {
	const { tree } = runs[0], self = noWeights(tree.key.length);
	for (const run of runs)
		for (const measure of /** @type {const} */ (["period", "samples"])) run.self[measure].forEach((value, node) => (self[measure][node] += value));
	return { tree, self, total: totalsOf(tree, self) };
}

/** @param {import("./app.js").App} app */
export function differenceView(app) {
	const { profile, state, selection: { event } } = app, [before, after] = event.runs;
	if (!before.length || !after.length)
		return [html("p", { class: "empty" }, `${before.length ? "One of the runs" : "The baseline"} has no samples of ${event.name}.`)];
	const selections = event.runs.flat().map((id) => new Selection(profile, wholeEvent(id)));
	const runs = selections.map((selection) => selection.callTree({ inlines: !state.noinlines, matched: true, own: app.isFolded }));
	const widths = addUp(state.widths ? runs.slice(0, before.length) : runs.slice(before.length));
	const graph = new FlameGraph(app, new Boxes([widths, ...runs], !!state.inverted), {
		figures: ({ weights }) => describeChange(event, changeOf(profile.data, event.runs, weights.slice(1))),
		paint({ weights }) {
			const { from, to, size, verdict } = changeOf(profile.data, event.runs, weights.slice(1));
			return { class: verdict, "--heat": Math.sqrt(share(Math.abs(size), Math.max(from, to))) };
		},
	});
	const table = changeTable(app, selections);
	table.refresh();
	const search = app.searchField("search", "Search, or /pattern/", () => {
		graph.draw();
		table.refresh();
	});
	return [
		html("div", { class: "toolbar" }, search, shapeToggles(app), app.foldingToggle(),
			toggle("widths", "Widths of the baseline", !!state.widths, (isOn) => app.go({ widths: isOn ? "baseline" : "" })),
			span("legend", span("more", "more"), span("less", "less"), span("noise", "within noise (~)"))),
		html("div", { class: "panes stacked" }, graph.element, table.element),
		html("p", { class: "faint note" }, runs.length > 2
			? `The means of ${counted(before.length, "run")} before and ${after.length} after. The 95% margins hold the noise of sampling and that from run to run.`
			: "The whole of one recording on each side. The 95% margins hold the noise of sampling, not that from run to run: for that, repeat --baseline and -i."),
	];
}
