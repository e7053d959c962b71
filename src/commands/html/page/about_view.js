/* Where the profile comes from, what the page leaves out, and its keys. */
import { html } from "./dom.js";

const KEYS = [
	["1 to 6", "The tabs, from the left"],
	["/", "Search"],
	["t", "To the time line: ← → move the span, with Shift they change its length, Esc removes it"],
	["?", "This page"],
	["O", "Fold the standard library and the runtime into your own code, in the flame graph and the list of functions"],
	["W", "Whole names, or short ones"],
	["Arrows", "Move among boxes or rows; in a list also PgUp, PgDn, Home and End"],
	["Enter", "Zoom into a box and then open it, open a function or cache line, follow a jump or call"],
	["a", "Open the function under the cursor"],
	["Esc", "Zoom out of the flame graph; clear a search and leave its field"],
	["H  ]  [", "The hottest instruction, the next colder, the next hotter"],
	["n  N", "The next and the previous match in the code"],
	["Alt+←", "Back, as on any page: the address holds the view"],
];

/** @param {string[][]} pairs */
function definitions(pairs) {
	return html("dl", {}, pairs.flatMap(([term, text]) => [html("dt", {}, term), html("dd", {}, text)]));
}

/** @param {string} id @param {string} title @param {string[]} texts */
function notes(id, title, texts) {
	return texts.length > 0 && [html("h2", {}, title), html("ul", { id }, texts.map((text) =>
		html("li", {}, text.split("\n").map((line) => html("div", {}, line)))))];
}

/** @param {import("./app.js").App} app */
export function aboutView({ profile: { about } }) {
	return [html("div", { class: "pane prose primary", tabindex: 0 },
		notes("warnings", "Warnings", about.warnings), notes("omissions", "Left out", about.omissions),
		html("h2", {}, "Recording"), definitions(about.facts), html("h2", {}, "Keys"), definitions(KEYS))];
}
