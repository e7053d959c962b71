/* The flame graph of the selection, coloured by binary. */
import { FUNCTION_KIND } from "./data.js";
import { html, span, toggle } from "./dom.js";
import { Boxes } from "./flame_boxes.js";
import { FlameGraph } from "./flame_graph.js";
import { amount, counted, percent } from "./format.js";
import { heaviest, sumBy, totalsOf } from "./tree.js";

/** @typedef {import("./app.js").App} App */

const LEGEND_SIZE = 4;
const KIND_CLASSES = { [FUNCTION_KIND.inlined]: "inlined", [FUNCTION_KIND.unknown]: "unknown", [FUNCTION_KIND.leftOut]: "plain" };

/** @param {App} app */
export function shapeToggles(app) {
	const { state, profile } = app;
	return [
		profile.hasStacks && toggle("inverted", "Inverted", !!state.inverted, (isOn) => app.go({ inverted: isOn ? "1" : "", zoom: "" })),
		profile.data.inlines.parent.length > 0 &&
			toggle("inlines", "Inlined calls", !state.noinlines, (isOn) => app.go({ noinlines: isOn ? "" : "1", zoom: "" })),
	];
}

/** @param {App} app */
function legend({ profile, selection }) {
	const sums = sumBy(selection.byFunction().self, profile.data.binaries.length, (id) => profile.functions.binary[id]);
	return span("legend", heaviest(sums).slice(0, LEGEND_SIZE).map((binary) =>
		html("span", { "--hue": profile.hues[binary], title: percent(sums.period[binary], selection.period) }, profile.data.binaries[binary])));
}

/** Only the stacks that hold a match. @param {import("./selection.js").WeighedTree} weighed @param {Uint8Array} matches */
function keepMatching({ tree, self }, matches) {
	const holds = new Uint8Array(tree.key.length);
	for (let node = 1; node < holds.length; node++) holds[node] = holds[tree.parent[node]] | matches[tree.key[node]];
	const kept = sumBy(self, holds.length, (node) => holds[node] ? node : -1);
	return { tree, self: kept, total: totalsOf(tree, kept) };
}

/** @param {App} app @param {import("./selection.js").WeighedTree} weighed */
function graphOf(app, weighed) {
	const { profile, selection, state } = app;
	return new FlameGraph(app, new Boxes([weighed], !!state.inverted), {
		figures: ({ weights: [{ period, samples }] }) =>
			`${percent(period, selection.period)} · ${amount(selection.event, period)} · ${counted(samples, "sample")}`,
		paint: ({ id }) => id < 0 ? { class: "plain" } : {
			class: KIND_CLASSES[profile.functions.kind[id]],
			"--hue": profile.hues[profile.functions.binary[id]] + (id * 7) % 17 - 8,
		},
	});
}

/** @param {App} app */
export function flameView(app) {
	const { profile, selection, state } = app;
	const all = selection.callTree({ inlines: !state.noinlines, own: app.isFolded });
	const found = html("output", { id: "found" });
	const only = toggle("only", "Only these stacks", !!state.only, (isOn) => app.go({ only: isOn ? "1" : "", zoom: "" }));
	/** Shows how much the search finds, and returns what is to be drawn. */
	const search = () => {
		const matching = state.search ? keepMatching(all, profile.matching(state.search)) : null;
		const period = matching?.total.period[0];
		found.value = period ? `in ${percent(period, selection.period)}` : "no match";
		found.hidden = !matching;
		only.hidden = !period;
		return matching && period && state.only ? matching : all;
	};
	let graph = graphOf(app, search());
	const field = app.searchField("search", "Search, or /pattern/", () => {
		const weighed = search(), { element, boxes } = graph;
		if (weighed === boxes.sides[0]) graph.draw();
		else element.replaceWith((graph = graphOf(app, weighed)).element);
	});
	return [
		html("div", { class: "toolbar" }, field, found, only, shapeToggles(app), app.foldingToggle(),
			!profile.hasStacks && span("faint", "No call stacks were recorded; record with -g."), legend(app)),
		graph.element,
	];
}
