/* The view lives in the address bar, after the "#". Whatever is wrong there falls back to its default. */
import { clamp } from "./dom.js";
import { seconds } from "./format.js";

/** Each is "" at its default. */
const DEFAULTS = {
	view: "", event: "", command: "", thread: "", time: "", line: "", function: "", namesake: "", at: "",
	inline: "", zoom: "", inverted: "", noinlines: "", widths: "", search: "", only: "",
	own: "", names: "", find: "", sort: "", lanes: "", side: "", theme: "",
};
const NAMES = /** @type {(keyof State)[]} */ (Object.keys(DEFAULTS));

/** @typedef {typeof DEFAULTS} State */
/** @typedef {Partial<State>} Changes */
/** @typedef {import("./profile.js").Profile} Profile */

export function readAddress() {
	const words = new URLSearchParams(location.hash.slice(1));
	const state = { ...DEFAULTS };
	for (const name of NAMES) state[name] = words.get(name) ?? "";
	return state;
}

/** @param {State} state */
export function addressOf(state) {
	const words = new URLSearchParams(NAMES.filter((name) => state[name]).map((name) => [name, state[name]]));
	return `#${words.toString().replaceAll("%2C", ",").replaceAll("%3A", ":")}`;
}

/** @param {Profile} profile @param {?[number, number]} slices */
export function timeOf({ data: { time } }, slices) {
	return slices ? slices.map((slice) => seconds(slice * time.slice, time.slice)).join(",") : "";
}

/** @param {Profile} profile @param {string} text @returns {?[number, number]} */
function slicesOf({ data: { time } }, text) {
	const [first, end] = text.split(",").map((word) => clamp(Math.round(Number(word) / time.slice), 0, time.count));
	return first < end ? [first, end] : null;
}

/** @param {Profile} profile @param {State} state @returns {import("./selection.js").Scope} */
export function scopeOf(profile, state) {
	const { events, threads, cache } = profile.data;
	const chosen = threads.map(({ tid, name }) =>
		state.thread ? String(tid) === state.thread : state.command !== "" && name === state.command);
	const event = Number(state.event);
	return {
		event: events[event] && !events[event].isHidden ? event : 0,
		threads: chosen.includes(true) ? chosen : null,
		slices: slicesOf(profile, state.time),
		side: profile.functions.state.length > 0 && ["cpu", "waiting"].includes(state.side) ? state.side : "",
		line: cache.lines.findIndex((_, line) => String(line) === state.line),
	};
}

/** -1 if there is none such. @param {Profile} profile @param {State} state */
export function functionOf(profile, state) {
	return state.function ? profile.named(state.function)[Number(state.namesake)] ?? -1 : -1;
}

/** @param {Profile} profile @param {number} id @returns {Changes} */
export function toFunction(profile, id) {
	const name = profile.functions.name[id];
	if (profile.hostOf.has(id)) return { ...toFunction(profile, profile.hostOf.get(id) ?? -1), inline: name };
	return { view: "function", function: name, namesake: String(profile.named(name).indexOf(id) || ""), at: "", inline: "" };
}
