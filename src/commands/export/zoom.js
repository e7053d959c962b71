// Zooming and searching in an exported flame graph. Names are only ever set as text.
"use strict";

const CHARACTER_WIDTH = 6.63;
const INDENT = 3;
const BASELINE = 11;
const HINT = "Search (/)";

/** @param {Element} element @param {string} name */
const number = (element, name) => Number(element.getAttribute(name));

/** @param {SVGGElement} group */
function readBox(group) {
	const [title, rect] = group.children;
	const name = (title.textContent ?? "").split("\n")[0];
	const [x, y, width] = ["x", "y", "width"].map((key) => number(rect, key));
	return { group, rect, name, shortName: group.getAttribute("data-short") ?? name, x, y, width };
}

/** @typedef {ReturnType<typeof readBox>} Box */
/** @typedef {{x: number, width: number}} Extent */

const whole = readBox(/** @type {SVGGElement} */ (document.querySelector("g")));
/** @type {Box[] | undefined} */
let read;
/** They are read at the first key or click, so that the picture opens sooner. */
const boxes = () => (read = read ?? [...document.querySelectorAll("g")].map(readBox));
let zoomed = whole;
let showsWholeNames = false;
const search = /** @type {Element} */ (document.getElementById("search"));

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
	box.rect.nextElementSibling?.remove();
	if (room < 3) return;
	const label = box.group.appendChild(document.createElementNS(box.group.namespaceURI, "text"));
	label.setAttribute("x", String(x + INDENT));
	label.setAttribute("y", String(box.y + BASELINE));
	label.textContent = cut;
}

/** @param {Box} focus */
function zoom(focus) {
	zoomed = focus;
	const scale = whole.width / focus.width;
	for (const box of boxes()) {
		const isInside = holds(focus, box);
		const isCaller = !isInside && holds(box, focus);
		box.group.style.display = isInside || isCaller ? "" : "none";
		box.group.style.opacity = isCaller ? "0.6" : "";
		if (isInside) place(box, whole.x + (box.x - focus.x) * scale, box.width * scale);
		else if (isCaller) place(box, whole.x, whole.width);
	}
}

/** The width that they cover together. @param {Extent[]} extents */
function covered(extents) {
	let sum = 0;
	let end = 0;
	for (const { x, width } of extents.sort((a, b) => a.x - b.x)) {
		sum += Math.max(0, x + width - Math.max(end, x));
		end = Math.max(end, x + width);
	}
	return sum;
}

/**
 * Where the matching boxes would lie that are too narrow to draw.
 * @param {string} text @param {string[]} extents @param {string[]} names @param {number} scale
 */
function findNarrow(text, extents, names, scale) {
	const matches = names.map((name) => name.includes(text));
	let end = 0;
	return extents.flatMap((extent) => {
		const [step, weight, ...labels] = extent.split(",").map(Number);
		end += step;
		if (!labels.some((label) => matches[label])) return [];
		return [{ x: whole.x + (end - weight) * scale, width: weight * scale }];
	});
}

/**
 * A large graph has only a sum for each name of its narrow boxes, so the share of several names is a least one.
 * @param {string} text @param {Box[]} found @param {string[]} lines @param {number} scale
 */
function shareFromSums(text, found, lines, scale) {
	const sums = lines.flatMap((line) => {
		const [, weight, name] = /^(\d+) (.*)/s.exec(line) ?? [];
		return name?.includes(text) ? [{ name, width: Number(weight) * scale }] : [];
	});
	const widths = sums.map(({ name, width }) => width + covered(found.filter((box) => box.name === name)));
	const isExact = lines.at(-1) !== "more" && (!sums.length || (sums.length === 1 && found.every((box) => box.name === sums[0].name)));
	return { width: widths.reduce((most, width) => Math.max(most, width), covered(found)), isExact };
}

/** @param {string} text @param {Box[]} found */
function describeShare(text, found) {
	const [first, ...lines] = (document.getElementById("narrow")?.textContent ?? "").split("\n");
	const scale = whole.width / Math.max(parseInt(first), 1);
	const { width, isExact } = first.endsWith(" sums")
		? shareFromSums(text, found, lines, scale)
		: { width: covered([...found, ...findNarrow(text, first.split(";").slice(1), lines, scale)]), isExact: true };
	return `${text}: ${isExact ? "" : "at least "}${((100 * width) / whole.width).toFixed(1)}%`;
}

/** @param {string} text */
function highlight(text) {
	const found = boxes().filter(
		(box) => box.group.classList.toggle("found", text !== "" && (box.name.includes(text) || box.shortName.includes(text))));
	search.textContent = text ? describeShare(text, found) : HINT;
}

const ask = () => highlight(window.prompt("Find the names that hold:") ?? "");

document.addEventListener("click", ({ target }) => {
	const box = boxes().find(({ group }) => target instanceof Node && group.contains(target));
	if (box) zoom(box);
});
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
search.textContent = HINT;

// A deep graph opens at its root, and the search stays in sight.
window.addEventListener("scroll", () => search.setAttribute("dy", String(window.scrollY)));
if (window.top === window) whole.group.scrollIntoView({ block: "nearest" });
