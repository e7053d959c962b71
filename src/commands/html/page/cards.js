/* Short lists of shares, for the side of a view. */
import { focusPrimary } from "./app.js";
import { button, html, span } from "./dom.js";
import { counted, percent, share } from "./format.js";
import { heaviest } from "./tree.js";

const FIRST_ITEMS = 6, MORE_ITEMS = 200;

/**
 * Nothing if there are no keys.
 * @param {string} title @param {string} hint @param {number[]} keys
 * @param {import("./tree.js").Weights} sums @param {number} all The period that shares are of.
 * @param {(key: number) => import("./dom.js").Child} label
 */
export function card(title, hint, keys, sums, all, label) {
	const items = html("ul");
	const more = button({ class: "more" }, "", () => {
		add(MORE_ITEMS);
		focusPrimary();
	});
	/** @param {number} count */
	function add(count) {
		for (const key of keys.slice(items.childElementCount, items.childElementCount + count)) {
			const figure = { class: "figure bar", "--bar": share(sums.period[key], all), title: counted(sums.samples[key], "sample") };
			items.append(html("li", {}, html("span", figure, percent(sums.period[key], all)), label(key)));
		}
		more.textContent = `${keys.length - items.childElementCount} more`;
		more.hidden = items.childElementCount === keys.length;
	}
	add(keys.length > FIRST_ITEMS + 1 ? FIRST_ITEMS : keys.length);
	return keys.length > 0 &&
		html("section", { class: "card", "aria-label": title }, html("h3", {}, title, " ", span("faint", hint)), items, more);
}

/** @param {import("./app.js").App} app @param {number} id */
export function neighbourCards(app, id, own = false) {
	const { callers, callees } = app.selection.neighbours(id, own);
	const all = app.selection.byFunction(own).total.period[id];
	return Object.entries({ Callers: callers, Callees: callees }).map(([title, sums]) =>
		card(title, "share of its total", heaviest(sums), sums, all, (other) => app.functionLink(other)));
}
