/* The flame graph of the selection, coloured by binary. */
import { FUNCTION_KIND } from "./data.js";
import { html, span, toggle } from "./dom.js";
import { Boxes } from "./flame_boxes.js";
import { FlameGraph } from "./flame_graph.js";
import { amount, counted, percent } from "./format.js";
import { heaviest, sumBy, sumOnceBy } from "./tree.js";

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

/** @param {App} app */
export function flameView(app) {
	const { profile, selection, state } = app;
	const weighed = selection.callTree({ inlines: !state.noinlines });
	const graph = new FlameGraph(app, new Boxes([weighed], !!state.inverted), {
		figures: ({ weights: [{ period, samples }] }) =>
			`${percent(period, selection.period)} · ${amount(selection.event, period)} · ${counted(samples, "sample")}`,
		paint: ({ id }) => id < 0 ? { class: "plain" } : {
			class: KIND_CLASSES[profile.functions.kind[id]],
			"--hue": profile.hues[profile.functions.binary[id]] + (id * 7) % 17 - 8,
		},
	});
	const found = html("output", { id: "found" });
	const countMatches = () => {
		if (!app.state.search) return (found.value = "");
		const matches = profile.matching(app.state.search);
		const { period } = sumOnceBy(weighed.tree, weighed.total, 1, (node) => matches[weighed.tree.key[node]] - 1);
		found.value = period[0] ? `in ${percent(period[0], selection.period)}` : "no match";
	};
	countMatches();
	const search = app.searchField("Search functions, or /pattern/", () => {
		countMatches();
		graph.draw();
	});
	return [
		html("div", { class: "toolbar" }, search, found, shapeToggles(app),
			!profile.hasStacks && span("faint", "No call stacks were recorded; record with -g."), legend(app)),
		graph.element,
	];
}
