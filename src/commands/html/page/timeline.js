/* Samples over time, in all and by thread. Dragging or the arrow keys narrow the page to a span. */
import { timeOf } from "./address.js";
import { THREAD_STATE } from "./data.js";
import { button, clamp, html, onKeys, span, svg, toggle } from "./dom.js";
import { counted, percent, seconds } from "./format.js";
import { eachRow, wholeEvent } from "./selection.js";

/** @typedef {import("./app.js").App} App */

const LANE_LIMIT = 40, TICK_SPACING = 110, KEY_STEPS = 50;
/** The classes of a lane's layers, by THREAD_STATE. Each layer includes those before it. */
const LAYERS = ["front", "runnable", "behind"];
const SIDES = [["", "CPU and waiting"], ["cpu", "On the CPU"], ["waiting", "Waiting"]];

/** @param {Float64Array} periods @param {number} peak @param {string} name */
function bars(periods, peak, name) {
	const steps = Array.from(periods, (period) => `V${period ? Math.min(97, 100 - 100 * period / peak).toFixed(1) : 100}h1`);
	return svg("path", { class: name, d: `M0 100${steps.join("")}V100z` });
}

/** @param {Float64Array[]} layers The first is drawn behind the rest. @param {number} peak @param {string[]} names */
function chart(layers, peak, names) {
	return svg("svg", { viewBox: `0 0 ${layers[0].length} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
		...layers.map((periods, index) => bars(periods, peak, names[index])));
}

/** @param {App} app @param {import("./selection.js").Scope} scope @param {number} [id] Only this function's own. */
function periodsOverTime({ profile }, scope, id = -1) {
	const { rows, time } = profile.data;
	const periods = new Float64Array(time.count);
	eachRow(profile, scope, (row) => {
		if (id < 0 || profile.functionAt(profile.rowNodes[row]) === id) periods[rows.slice[row]] += rows.period[row];
	});
	return periods;
}

/** @param {{slice: number, count: number}} time */
function axis({ slice, count }) {
	const length = slice * count, least = length * TICK_SPACING / innerWidth;
	const power = 10 ** Math.floor(Math.log10(least));
	const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
	const ticks = [];
	for (let at = 0; at < length - least / 2; at += step)
		ticks.push(html("span", { "--left": at / length }, `${seconds(at, step)} s`));
	return html("div", { class: "axis", "aria-hidden": "true" }, ticks);
}

/** Makes an element that spans the recording select time. @param {App} app @param {HTMLElement} track */
function selectable(app, track) {
	const { count } = app.profile.data.time;
	const shade = html("div", { class: "span" });
	/** @param {?number[]} slices */
	const show = (slices) => {
		shade.hidden = !slices;
		shade.style.left = `${100 * (slices?.[0] ?? 0) / count}%`;
		shade.style.right = `${100 - 100 * (slices?.[1] ?? 0) / count}%`;
	};
	show(app.selection.scope.slices);
	track.append(shade);
	track.onpointerdown = (down) => {
		if (down.button) return;
		const { left, width } = track.getBoundingClientRect();
		/** @param {PointerEvent} event @returns {[number, number]} */
		const dragged = (event) => {
			const ends = [down, event].map(({ clientX }) => clamp(Math.floor((clientX - left) / width * count), 0, count - 1));
			return [Math.min(...ends), Math.max(...ends) + 1];
		};
		track.setPointerCapture(down.pointerId);
		track.onpointermove = (event) => show(dragged(event));
		track.onpointerup = (event) =>
			app.go({ time: Math.abs(event.clientX - down.clientX) < 3 ? "" : timeOf(app.profile, dragged(event)) });
		track.onpointercancel = () => app.go({});
	};
	return track;
}

/** @param {App} app @param {HTMLElement} track */
function listenToKeys(app, track) {
	const { count } = app.profile.data.time, step = Math.ceil(count / KEY_STEPS);
	/** @param {number} shift @param {number} growth */
	const adjust = (shift, growth) => {
		const { slices } = app.selection.scope;
		const length = slices ? clamp(slices[1] - slices[0] + growth, 1, count) : Math.ceil(count / 10);
		const first = slices ? clamp(slices[0] + shift, 0, count - length) : 0;
		app.remember({ time: timeOf(app.profile, [first, first + length]) });
		app.enter(app.state);
	};
	onKeys(track, {
		ArrowLeft: () => adjust(-step, 0),
		ArrowRight: () => adjust(step, 0),
		"Shift+ArrowLeft": () => adjust(0, -step),
		"Shift+ArrowRight": () => adjust(0, step),
		Escape: () => app.go({ time: "" }),
	});
}

/** The threads with samples of the event, busiest first. `selected` is the period in the span and cache line. @param {App} app */
function threadsOf({ profile, selection }) {
	const { threads, rows, time } = profile.data;
	/** @type {Map<number, {tid: number, names: Set<string>, period: number, selected: number, periods: Float64Array[]}>} */
	const byTid = new Map();
	const entries = threads.map(({ tid, name }) => {
		const entry = byTid.get(tid) ?? { tid, names: new Set(), period: 0, selected: 0, periods: LAYERS.map(() => new Float64Array(time.count)) };
		byTid.set(tid, entry);
		entry.names.add(name);
		return entry;
	});
	eachRow(profile, wholeEvent(selection.scope.event), (row) => {
		const entry = entries[rows.thread[row]], state = profile.stateOf(row);
		if (state === THREAD_STATE.running) entry.period += rows.period[row];
		for (let layer = state; layer < LAYERS.length; layer++) entry.periods[layer][rows.slice[row]] += rows.period[row];
	});
	eachRow(profile, { ...selection.scope, threads: null }, (row) => (entries[rows.thread[row]].selected += rows.period[row]));
	return [...byTid.values()].filter(({ periods }) => periods[THREAD_STATE.blocked].some(Boolean)).sort((a, b) => b.period - a.period)
		.map((entry) => ({ ...entry, label: `${[...entry.names].join(", ")} (${entry.tid})` }));
}

/** @param {App} app @param {ReturnType<typeof threadsOf>} threads */
function threadMenu(app, threads) {
	const { state } = app, all = threads.reduce((sum, { selected }) => sum + selected, 0);
	const commands = [...new Set(threads.flatMap(({ names }) => [...names]))];
	const menu = html("select", { id: "thread", "aria-label": "Thread" },
		html("option", {}, threads.length > 1 ? `All ${counted(threads.length, "thread")}` : "All threads"),
		html("optgroup", { label: "Threads" }, threads.map(({ tid, label, selected }) =>
			html("option", { selected: String(tid) === state.thread }, `${label} ${percent(selected, all)}`))),
		commands.length > 1 && html("optgroup", { label: "Commands" }, commands.map((name) =>
			html("option", { selected: !state.thread && name === state.command }, name))));
	menu.onchange = () => app.go({
		thread: String(threads[menu.selectedIndex - 1]?.tid ?? ""),
		command: commands[menu.selectedIndex - 1 - threads.length] ?? "",
	});
	return menu;
}

/** @param {App} app @param {ReturnType<typeof threadsOf>} threads */
function lanes(app, threads) {
	const shown = threads.slice(0, LANE_LIMIT);
	const { time } = app.profile.data, isWall = app.profile.functions.state.length > 0;
	const peak = isWall ? time.slice * 1e9 : Math.max(...shown.map(({ periods }) => Math.max(...periods[THREAD_STATE.running])));
	/** @param {Float64Array[]} periods */
	const states = (periods) => isWall ? chart([...periods].reverse(), peak, [...LAYERS].reverse()) : chart([periods[THREAD_STATE.running]], peak, LAYERS);
	const title = isWall && "Blue: running. Orange: waiting for a CPU. Grey: blocked.";
	return html("div", { id: "lanes-box", class: "lanes", "data-keeps-scroll": true }, shown.map(({ tid, label, periods }) => html("div", { class: "lane" },
		selectable(app, html("div", { class: "track", title }, states(periods))),
		toggle(`lane-${tid}`, label, String(tid) === app.state.thread, (isOn) => app.go({ thread: isOn ? String(tid) : "", command: "" })))),
	threads.length > shown.length && span("faint", `The menu has ${threads.length - shown.length} more.`));
}

/** @param {App} app */
function sideMenu(app) {
	const menu = html("select", { id: "side", "aria-label": "Wall time" },
		SIDES.map(([side, name]) => html("option", { selected: side === app.selection.scope.side }, name)));
	menu.onchange = () => app.go({ side: SIDES[menu.selectedIndex][0] });
	return menu;
}

/** @param {App} app */
function narrowings(app) {
	const { slices, line } = app.selection.scope, { time, cache } = app.profile.data;
	const typed = slices?.map((slice) => (time.start + slice * time.slice).toFixed(6)).join(",");
	return [
		slices && button({ id: "clear-time", class: "chip", title: `Remove this narrowing, which is --time ${typed}` },
			`${timeOf(app.profile, slices).replace(",", " – ")} s ×`, () => app.go({ time: "" })),
		line >= 0 && button({ id: "clear-line", class: "chip", title: "Widen to all samples" },
			`only accesses to cache line ${cache.lines[line].address} ×`, () => app.go({ line: "" })),
	];
}

/** @param {App} app @param {number} id The function whose own samples stand out, or -1. */
export function timeline(app, id) {
	const { selection, state } = app, { time } = app.profile.data;
	const threads = threadsOf(app);
	const isWall = app.profile.functions.state.length > 0;
	const controls = [
		isWall && sideMenu(app),
		threadMenu(app, [...threads].sort((a, b) => b.selected - a.selected)),
		time.count > 0 && (threads.length > 1 || isWall) && toggle("lanes", "Lanes", !!state.lanes, (isOn) => app.go({ lanes: isOn ? "1" : "" })),
		...narrowings(app),
	];
	if (!time.count) return { controls, charts: [] };
	const all = periodsOverTime(app, wholeEvent(selection.scope.event));
	const chosen = periodsOverTime(app, { ...selection.scope, slices: null }, id);
	const track = selectable(app, html("div", {
		id: "timeline", class: "track", tabindex: 0, role: "group",
		"aria-label": "Time line. Arrow keys move the span, with Shift they change its length.",
		title: `Drag to narrow everything to a span.${id < 0 ? "" : " The function's own samples stand out."}`,
	}, chart([all, chosen], Math.max(...all), ["behind", "front"])));
	listenToKeys(app, track);
	return { controls, charts: [track, axis(time), !!state.lanes && lanes(app, threads)] };
}
