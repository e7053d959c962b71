/* One function: its figures, callers and callees, loops, inlined calls and code. */
import { functionOf, toFunction } from "./address.js";
import { cacheLineCard } from "./cache_view.js";
import { card, neighbourCards } from "./cards.js";
import { CodeCosts, instructionLabelled, isWithin } from "./code_costs.js";
import { CodePanes } from "./code_panes.js";
import { FUNCTION_KIND, readCode } from "./data.js";
import { button, html, span } from "./dom.js";
import { amount, counted, percent } from "./format.js";
import { heaviest } from "./tree.js";

/** @typedef {import("./app.js").App} App */

const ENOUGH_SAMPLES = 100;

/** @param {App} app @param {number} id @param {import("./dom.js").Child[]} more */
function heading(app, id, ...more) {
	const { profile, selection } = app;
	const { self, total } = selection.byFunction();
	const name = profile.functions.name[id];
	const isStandIn = profile.functions.kind[id] === FUNCTION_KIND.unknown && profile.about.problemOf[id] >= 0;
	return html("div", { class: "toolbar" },
		html("h2", { class: "name", title: name }, app.shownName(name)),
		span("faint", profile.binaryOf(id)),
		!isStandIn && html("span", { id: "function-figures", class: "figures" },
			html("b", {}, percent(self.period[id], selection.period)), ` self · ${amount(selection.event, self.period[id])} · ${counted(self.samples[id], "sample")}`,
			profile.hasStacks && [" · ", html("b", {}, percent(total.period[id], selection.period)), " total"]),
		more);
}

/** @param {App} app @param {number} id */
function whyNoCode({ profile: { functions, about } }, id) {
	if (functions.kind[id] === FUNCTION_KIND.unknown && about.problemOf[id] < 0) return "These addresses have no symbol, so there is no code to show.";
	if (functions.kind[id] === FUNCTION_KIND.leftOut) return "This stands for callers that were left out to keep the page small.";
	const problem = about.problems[about.problemOf[functions.whole[id]]];
	return problem ? `There is no code to show: ${problem}.` : "This function's code was left out to keep the page small; hotlens annotate shows it.";
}

/** @param {App} app @param {CodeCosts} costs */
function caveats({ selection }, { code, samples, period }) {
	const notes = [
		samples > 0 && samples < ENOUGH_SAMPLES && (samples !== period || selection.event.isPresampled) &&
			`Only ${counted(samples, "sample")}: a share may be off by ${Math.min(100, 98 / Math.sqrt(samples)).toFixed(0)} points.`,
		samples > 0 && selection.event.isImprecise && "The event is not precise: cost may lie an instruction late.",
		code.parts.length > 1 && "The function and its cold part are listed, and their shares counted, together.",
		selection.isNarrowed ? code.columns.length > 0 && "The figures of branches, traces and memory are of the whole recording, and hidden." : code.note.trim(),
	].filter(Boolean);
	return notes.length > 0 && html("p", { class: "faint note", id: "caveats" }, notes.join(" "));
}

/** Each after its parent, siblings hottest first. @param {{parent: number}[]} all @param {import("./tree.js").Weights} sums @param {number} root */
function inTreeOrder(all, sums, root) {
	/** @type {Map<number, number[]>} */
	const children = new Map();
	for (const id of heaviest(sums).reverse()) children.set(all[id].parent, [...children.get(all[id].parent) ?? [], id]);
	const order = [];
	for (let waiting = [root], id; (id = waiting.pop()) !== undefined; waiting.push(...children.get(id) ?? [])) order.push(id);
	return order.slice(1);
}

/** @param {App} app @param {CodeCosts} costs @param {CodePanes} panes */
function structureCards(app, costs, panes) {
	const { code } = costs;
	/** @param {{name: string, parent: number, depth: number, site?: string}[]} all @param {number[]} innermost @param {number} top */
	const labels = (all, innermost, top) => (/** @type {number} */ id) => {
		const { name, depth, site } = all[id], place = site ? ` at ${site}` : "";
		return button({ class: "link", "--depth": Math.min(depth - top, 8), title: name + place }, app.shownName(name) + place, () => {
			panes.moveTo(costs.hottest((index) => isWithin(all, innermost[index], id)));
			panes.instructions.element.focus();
		});
	};
	const { hasCalls } = panes.rows;
	const loops = hasCalls ? costs.loopsWithCalls() : panes.rows.loops, inlines = costs.nested(code.inlines, code.inline);
	return [
		card("Loops", hasCalls ? "with calls, share of its total" : "share of self", inTreeOrder(code.loops, loops, -1), loops,
			hasCalls ? costs.periodWithCalls : costs.period, labels(code.loops, code.loop, 0)),
		card("Inlined calls", "share of self", inTreeOrder(code.inlines, inlines, 0), inlines, costs.period, labels(code.inlines, code.inline, 1)),
	];
}

/** @param {App} app @param {CodeCosts} costs @param {number} id */
function firstInstruction({ state, profile }, costs, id) {
	const { code } = costs;
	/** @param {number} index */
	const isInCall = (index) => {
		let call = code.inline[index];
		while (call > 0 && code.inlines[call].name !== state.inline) call = code.inlines[call].parent;
		return call > 0;
	};
	const first = profile.functions.whole[id] === id ? 0 : code.parts[1]?.first ?? 0;
	return [instructionLabelled(code, state.at), costs.hottest(isInCall), costs.hottest((index) => index >= first)].find((index) => index >= 0) ?? 0;
}

/** @param {App} app */
export async function functionView(app) {
	if (!app.state.function) {
		const hottest = heaviest(app.selection.byFunction().self);
		app.remember(toFunction(app.profile, hottest.find((other) => app.profile.functions.kind[other] === FUNCTION_KIND.real) ?? hottest[0]));
	}
	const id = functionOf(app.profile, app.state);
	if (id < 0) return [html("p", { class: "empty" }, `This page has no function called ${app.state.function}.`)];
	const code = await readCode(app.profile.functions.whole[id]);
	const cards = () => [...neighbourCards(app, id), cacheLineCard(app, id)];
	if (!code)
		return [heading(app, id), html("div", { class: "panes" }, html("aside", {}, cards()), html("p", { class: "empty pane" }, whyNoCode(app, id)))];

	const costs = new CodeCosts(app.selection, code);
	const panes = new CodePanes(app, costs, firstInstruction(app, costs, id));
	/** @type {HTMLInputElement} */
	const search = app.searchField("find", "Find in the code", () => {
		search.ariaInvalid = null;
		panes.search();
	}, () => {
		search.ariaInvalid = panes.find(1) ? null : "true";
		return !search.ariaInvalid;
	});
	const side = html("aside", {}, structureCards(app, costs, panes), cards());
	return [heading(app, id, search, panes.found), html("div", { class: "panes function" }, side.hasChildNodes() && side, panes.element), caveats(app, costs)];
}
