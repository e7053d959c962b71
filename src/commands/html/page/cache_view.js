/* The cache lines that cores fight over, and the fields and instructions behind one of them. */
import { toFunction } from "./address.js";
import { focusPrimary } from "./app.js";
import { card } from "./cards.js";
import { ACCESS_KIND, splitAccess } from "./data.js";
import { clamp, html, onKeys, span } from "./dom.js";
import { heat, hex, percent, whole } from "./format.js";
import { eachRow } from "./selection.js";
import { heaviest, noWeights } from "./tree.js";

/** @typedef {import("./app.js").App} App */
/** @typedef {import("./dom.js").Child} Child */
/** @typedef {{line: number, offset: number, kind: number, event: number, frame: number, tid: number, samples: number}} Access */

const SHARINGS = ["", "true sharing", "false sharing", "true and false sharing"];

/** Of every event, since loads and stores are often two. @param {App} app */
function selectedAccesses({ profile, selection }) {
	const { data } = profile, { rows } = data;
	/** @type {Access[]} */
	const accesses = [];
	for (const event of data.cache.lines.length ? data.events.keys() : [])
		eachRow(profile, { ...selection.scope, event, line: -1 }, (row) => {
			if (rows.access[row] < 0) return;
			const frame = profile.stacks.key[profile.rowNodes[row]];
			accesses.push({ ...splitAccess(data, rows.access[row]), event, frame, tid: data.threads[rows.thread[row]].tid, samples: rows.samples[row] });
		});
	return accesses;
}

/** @param {Access[]} accesses @param {(access: Access) => number} keyOf */
function grouped(accesses, keyOf) {
	/** @type {Map<number, Access[]>} */
	const groups = new Map();
	for (const access of accesses) {
		const group = groups.get(keyOf(access));
		if (group) group.push(access);
		else groups.set(keyOf(access), [access]);
	}
	return groups;
}

/** @param {Access[]} accesses */
function tally(accesses = []) {
	const counts = [0, 0, 0];
	for (const { kind, samples } of accesses) counts[kind] += samples;
	const contended = counts[ACCESS_KIND.contended];
	return { contended, loads: counts[ACCESS_KIND.load] + contended, stores: counts[ACCESS_KIND.store], threads: new Set(accesses.map(({ tid }) => tid)).size };
}

/** @param {ReturnType<typeof tally>} counts */
function countCells({ contended, loads, stores, threads }) {
	return [contended, loads, stores, threads].map((count) => html("td", { class: "count" }, whole(count)));
}

/** @param {string} id @param {Child[]} before @param {string} contention @param {string[]} after @param {HTMLElement[]} rows */
function table(id, before, contention, after, rows) {
	const counts = [contention, "Loads", "Stores", "Threads"].map((title) => html("th", { class: "count" }, title));
	const titles = [...before.map((title) => html("th", {}, title)), ...counts, ...after.map((title) => html("th", {}, title))];
	return html("div", { id: `${id}-box`, class: "scrolls", "data-keeps-scroll": id === "lines" }, html("table", { id }, html("thead", {}, html("tr", {}, titles)), html("tbody", {}, rows)));
}

/**
 * Gives a table a cursor. A click on a row, or Enter, follows the row's link.
 * @param {HTMLElement} box @param {number} cursor
 */
function walkable(box, cursor) {
	const rows = /** @type {HTMLElement[]} */ ([...box.querySelectorAll("tbody tr")]);
	/** @param {number} index */
	const move = (index) => {
		rows[cursor]?.classList.remove("cursor");
		cursor = clamp(index, 0, rows.length - 1);
		rows[cursor]?.classList.add("cursor");
		rows[cursor]?.scrollIntoView({ block: "nearest" });
	};
	/** @param {number} index */
	const open = (index) => rows[index]?.querySelector("a")?.click();
	rows.forEach((row, index) => (row.onclick = () => getSelection()?.isCollapsed !== false && open(index)));
	box.tabIndex = 0;
	box.classList.add("walkable");
	onKeys(box, {
		ArrowDown: () => move(cursor + 1),
		ArrowUp: () => move(cursor - 1),
		Home: () => move(0),
		End: () => move(Infinity),
		Enter: () => rows[cursor]?.ariaCurrent ? document.getElementById("line-code-box")?.focus() : open(cursor),
		Escape: focusPrimary,
	});
	move(cursor);
	return box;
}

/** The chosen event if it has any of the accesses, else one that has. @param {App} app @param {Access[]} accesses */
function eventFor({ selection: { scope } }, accesses) {
	return String((accesses.find(({ event }) => event === scope.event) ?? accesses[0] ?? scope).event || "");
}

/** @param {App} app @param {number} index @param {Access[]} accesses */
function codeTable(app, index, accesses) {
	const { profile } = app, { frames, cache } = profile.data, line = cache.lines[index];
	const groups = [...grouped(accesses, ({ offset, frame }) => frame * cache.lineSize + offset).values()]
		.map((group) => ({ ...group[0], counts: tally(group), event: eventFor(app, group) }))
		.sort((a, b) => a.offset - b.offset || b.counts.contended - a.counts.contended || a.frame - b.frame);
	return table("line-code", ["Offset", "Field"], cache.contention, ["Instruction", "Mean latency"], groups.map(({ offset, frame, counts, event }) => {
		const id = frames.function[frame], at = frames.offset[frame];
		const label = at < 0 ? "" : (profile.functions.whole[id] === id ? "" : "cold+") + hex(at);
		const latency = line.latencies.find((other) => other.offset === offset && other.function === id && other.at === at);
		const changes = { ...toFunction(profile, id), at: label, line: String(index), event };
		const isWhole = !app.selection.scope.threads && !app.selection.scope.slices;
		return html("tr", {}, html("td", {}, `0x${hex(offset)}`), html("td", {}, line.fields.find((field) => field.offset === offset)?.name),
			countCells(counts), html("td", {}, app.link(changes, { class: "name" }, profile.functions.name[id], at >= 0 && `+0x${hex(at)}`)),
			html("td", {}, isWhole && latency && `${whole(latency.cycles)} cycles`));
	}));
}

/** @param {App} app @param {number} index @param {Access[]} accesses */
function detail(app, index, accesses) {
	const { cache } = app.profile.data, line = cache.lines[index];
	const byOffset = grouped(accesses, ({ offset }) => offset), all = tally(accesses);
	const fields = line.fields.map((field) => ({ ...field, counts: tally(byOffset.get(field.offset)) }));
	return html("section", { class: "detail" },
		html("h2", {}, `Cache line ${line.address}`),
		html("p", { id: "verdict" }, line.verdict),
		line.objects.split("\n").filter(Boolean).map((text) => html("p", { class: "faint" }, text)),
		html("div", { class: "bytes", "aria-hidden": "true" }, fields.map(({ offset, size, name, counts }) => html("span", {
			"--left": offset / cache.lineSize, "--width": Math.min(size || 1, cache.lineSize - offset) / cache.lineSize,
			"--heat": heat(counts.loads + counts.stores, 2 * (all.loads + all.stores)), title: name ?? `offset 0x${hex(offset)}`,
		}, name?.split(".").pop()))),
		html("h3", {}, "Fields"),
		table("line-fields", ["Offset", "Size", "Field", "Type", "Sharing"], cache.contention, [], fields.map(({ offset, size, name, type, sharing, counts }) =>
			html("tr", {}, [`0x${hex(offset)}`, String(size || "?"), name ?? "(unknown)", type, SHARINGS[sharing]].map((text) => html("td", {}, text)), countCells(counts)))),
		html("h3", {}, "Code ", span("faint", "a link counts only the accesses to this line")),
		walkable(codeTable(app, index, accesses), 0),
		app.profile.hasStacks && html("p", {}, app.link({ view: "flame", line: String(index), event: eventFor(app, accesses), zoom: "" }, {}, "The flame graph of these accesses")));
}

/** @param {App} app */
export function cacheView(app) {
	const { cache } = app.profile.data, accesses = selectedAccesses(app);
	const byLine = grouped(accesses, ({ line }) => line), all = tally(accesses).contended;
	const chosen = Math.max(0, app.selection.scope.line);
	const lines = table("lines", ["Line", "Share"], cache.contention, ["Verdict, from the whole recording"], cache.lines.map(({ address, verdict }, index) => {
		const counts = tally(byLine.get(index));
		return html("tr", { "aria-current": index === chosen },
			html("td", {}, app.link({ line: String(index) }, { class: "name", tabindex: -1 }, address)),
			html("td", {}, percent(counts.contended, all)), countCells(counts), html("td", {}, verdict));
	}));
	lines.classList.add("primary");
	return [html("div", { class: "pane prose" }, walkable(lines, chosen), detail(app, chosen, byLine.get(chosen) ?? []))];
}

/** The listed lines that a function touches. @param {App} app @param {number} id */
export function cacheLineCard(app, id) {
	const { cache, frames } = app.profile.data;
	const sums = noWeights(cache.lines.length);
	for (const { line, frame, samples } of selectedAccesses(app))
		if (line < cache.lines.length && frames.function[frame] === id) sums.period[line] = sums.samples[line] += samples;
	return card("Cache lines", "share of its accesses to them", heaviest(sums), sums, sums.period.reduce((a, b) => a + b, 0),
		(line) => app.link({ view: "cache", line: String(line) }, { class: "name", title: cache.lines[line].verdict }, cache.lines[line].address));
}
