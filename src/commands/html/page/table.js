/* A table of functions that sorts by any column. */
import { button, html, setChildren } from "./dom.js";
import { List } from "./list.js";

/**
 * @typedef {object} Column
 * @property {string} name Also its class, and its word in the address.
 * @property {string} title
 * @property {(id: number) => number | string} value Numbers sort from the largest, words from A.
 * @property {(id: number) => import("./dom.js").Child} cell
 * @property {(id: number) => number} [bar] From 0 to 1.
 */

export class Table {
	/**
	 * @param {import("./app.js").App} app @param {Column[]} columns @param {number[]} ids
	 * @param {{shown?: (id: number) => void, chosen?: (id: number) => void, opened: (id: number) => void}} actions
	 *   The function under the cursor is `shown`, and also `chosen` if the user put it there.
	 */
	constructor(app, columns, ids, actions) {
		this.app = app;
		this.columns = columns;
		this.ids = ids;
		this.shown = ids;
		this.actions = actions;
		this.heading = html("div", { class: "row heading" });
		this.list = new List({
			id: "table", label: "Functions", count: 0,
			row: (index) => html("div", { class: "row" }, columns.map(({ name, cell, bar }) =>
				html("span", { class: name + (bar ? " bar" : ""), "--bar": bar?.(this.shown[index]) ?? 0 }, cell(this.shown[index])))),
			moved: (index) => {
				actions.shown?.(this.shown[index]);
				actions.chosen?.(this.shown[index]);
			},
			opened: (index) => actions.opened(this.shown[index]),
		});
		this.element = html("div", { class: "pane table" }, this.heading, this.list.element);
	}

	/** Follows the state's search and order. @param {number} [wanted] The function to put the cursor on. */
	refresh(wanted = -1) {
		const { search, sort } = this.app.state;
		const isReversed = sort.startsWith("-");
		const column = this.columns.find(({ name }) => name === sort.replace("-", "")) ?? this.columns[0];
		const matches = this.app.profile.matching(search);
		const rows = this.ids.filter((id) => matches[id]).map((id) => ({ id, value: column.value(id) }));
		const ascends = (typeof column.value(this.ids[0]) === "string") !== isReversed;
		rows.sort((a, b) => (a.value < b.value ? -1 : Number(a.value > b.value)) * (ascends ? 1 : -1));
		this.shown = rows.map(({ id }) => id);
		setChildren(this.heading, this.columns.map((other) => button(
			{ id: `sort-${other.name}`, class: other.name, title: "Sort by this column" },
			other.title + (other !== column ? "" : ascends ? " ▴" : " ▾"),
			() => this.app.go({ sort: (other === column && !isReversed ? "-" : "") + other.name }))));
		this.list.options.count = this.shown.length;
		this.list.show(Math.max(0, this.shown.indexOf(wanted)));
		this.actions.shown?.(this.shown[this.list.cursor] ?? -1);
	}
}
