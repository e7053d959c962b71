/* Every function with its share, and the callers and callees of the one under the cursor. */
import { functionOf, toFunction } from "./address.js";
import { neighbourCards } from "./cards.js";
import { html, onKeys, setChildren, span } from "./dom.js";
import { counted, percent, share, whole } from "./format.js";
import { Table } from "./table.js";
import { heaviest } from "./tree.js";

/** @typedef {import("./table.js").Column} Column */

/** @param {import("./app.js").App} app @returns {Column[]} */
export function nameColumns(app) {
	const { profile } = app;
	return [
		{ name: "function", title: "Function", value: (id) => profile.functions.name[id] ?? "", cell: (id) => app.functionLink(id) },
		{ name: "binary", title: "Binary", value: (id) => profile.binaryOf(id) ?? "", cell: (id) => profile.binaryOf(id) },
	];
}

/** @param {import("./app.js").App} app */
export function functionsView(app) {
	const { profile, selection } = app;
	const { self, total } = selection.byFunction(app.isFolded);
	/** @param {string} name @param {string} title @param {Float64Array} period @returns {Column} */
	const shares = (name, title, period) => ({
		name, title, value: (id) => period[id], cell: (id) => percent(period[id], selection.period),
		bar: (id) => share(period[id], selection.period),
	});
	/** @type {Column[]} */
	const columns = [
		shares("self", "Self", self.period),
		...(profile.hasStacks ? [shares("total", "Total", total.period)] : []),
		{ name: "samples", title: "Samples", value: (id) => self.samples[id], cell: (id) => whole(self.samples[id]) },
		...nameColumns(app),
	];
	const side = html("aside", { hidden: !profile.hasStacks });
	const count = span("faint");
	const table = new Table(app, columns, heaviest(total), {
		shown(id) {
			count.textContent = counted(table.shown.length, "function");
			setChildren(side, id < 0 ? [] : [html("h2", {}, app.functionLink(id)), ...neighbourCards(app, id, app.isFolded)]);
		},
		chosen: (id) => id >= 0 && id !== functionOf(profile, app.state) && app.remember({ ...toFunction(profile, id), view: app.state.view }),
		opened: (id) => app.go(toFunction(profile, id)),
	});
	table.refresh(functionOf(profile, app.state));
	table.list.element.classList.add("primary");
	onKeys(table.list.element, { a: () => table.shown.length && table.actions.opened(table.shown[table.list.cursor]) });
	const filter = app.searchField("search", "Filter, or /pattern/", () => {
		table.refresh(app.state.search ? -1 : functionOf(profile, app.state));
		if (app.state.search) table.actions.chosen?.(table.shown[0] ?? -1);
	});
	return [
		html("div", { class: "toolbar" }, filter, count, app.foldingToggle()),
		html("div", { class: "panes" }, table.element, side),
	];
}
