// Zooming and searching in an exported flame graph. Names are only ever set as text.
"use strict";

const CHARACTER_WIDTH = 6.63;
const INDENT = 3;

/** @param {Element} element @param {string} name */
const number = (element, name) => Number(element.getAttribute(name));

const boxes = [...document.querySelectorAll("g")].map((group) => {
	const [title, rect, label] = group.children;
	const name = (title.textContent ?? "").split("\n")[0];
	const [x, y, width] = ["x", "y", "width"].map((key) => number(rect, key));
	return { group, rect, label, name, shortName: group.getAttribute("data-short") ?? name, x, y, width };
});
const whole = boxes[0];
let zoomed = whole;
let showsWholeNames = false;
const search = /** @type {Element} */ (document.getElementById("search"));

/** @typedef {typeof whole} Box */

/** @param {Box} outer @param {Box} inner */
const holds = (outer, inner) =>
	inner.y <= outer.y && Math.abs(inner.x + inner.width / 2 - outer.x - outer.width / 2) < outer.width / 2;

/** @param {Box} box @param {number} x @param {number} width */
function place(box, x, width) {
	const room = Math.floor((width - 2 * INDENT) / CHARACTER_WIDTH);
	const name = showsWholeNames ? box.name : box.shortName;
	const letters = [...name];
	const cut = letters.length > room ? letters.slice(0, room - 1).join("") + "…" : name;
	box.rect.setAttribute("x", String(x));
	box.rect.setAttribute("width", String(width));
	box.label.setAttribute("x", String(x + INDENT));
	box.label.textContent = room < 3 ? "" : cut;
}

/** @param {Box} focus */
function zoom(focus) {
	zoomed = focus;
	const scale = whole.width / focus.width;
	for (const box of boxes) {
		const isInside = holds(focus, box);
		const isCaller = !isInside && holds(box, focus);
		box.group.style.display = isInside || isCaller ? "" : "none";
		box.group.style.opacity = isCaller ? "0.6" : "";
		if (isInside) place(box, whole.x + (box.x - focus.x) * scale, box.width * scale);
		else if (isCaller) place(box, whole.x, whole.width);
	}
}

/** Where the matching boxes would lie that are too narrow to draw. @param {string} text */
function findNarrow(text) {
	const [first, ...names] = (document.getElementById("narrow")?.textContent ?? "").split("\n");
	const [total, ...extents] = first.split(";");
	const matches = names.map((name) => name.includes(text));
	const scale = whole.width / Math.max(Number(total), 1);
	let end = 0;
	return extents.flatMap((extent) => {
		const [step, weight, ...labels] = extent.split(",").map(Number);
		end += step;
		if (!labels.some((label) => matches[label])) return [];
		return [{ x: whole.x + (end - weight) * scale, width: weight * scale }];
	});
}

/** @param {string} text */
function highlight(text) {
	const found = boxes.filter(
		(box) => box.group.classList.toggle("found", text !== "" && (box.name.includes(text) || box.shortName.includes(text))));
	let covered = 0;
	let end = 0;
	for (const box of [...found, ...(text ? findNarrow(text) : [])].sort((a, b) => a.x - b.x)) {
		covered += Math.max(0, box.x + box.width - Math.max(end, box.x));
		end = Math.max(end, box.x + box.width);
	}
	search.textContent = text ? `${text}: ${((100 * covered) / whole.width).toFixed(1)}%` : "Search (/)";
}

const ask = () => highlight(window.prompt("Find the names that hold:") ?? "");

for (const box of boxes) box.group.addEventListener("click", () => zoom(box));
search.addEventListener("click", ask);
window.addEventListener("keydown", (event) => {
	if (event.key === "/") {
		event.preventDefault();
		ask();
	} else if (event.key === "W") {
		showsWholeNames = !showsWholeNames;
		zoom(zoomed);
	} else if (event.key === "Escape") {
		zoom(whole);
		highlight("");
	}
});
highlight("");

// A deep graph opens at its root, and the search stays in sight.
window.addEventListener("scroll", () => search.setAttribute("dy", String(window.scrollY)));
if (window.top === window) whole.group.scrollIntoView({ block: "nearest" });
