/* Numbers as words. */

/** @param {number} part @param {number} whole */
export function share(part, whole) {
	return whole ? part / whole : 0;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
	return `${(100 * share(part, whole)).toFixed(2)}%`;
}

const GROUPED = new Intl.NumberFormat("en");

/** @param {number} value */
export function whole(value) {
	return GROUPED.format(value);
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
	return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** A sum of periods: "1.25 s" or "3.10 G". @param {{isTime: boolean}} event @param {number} period */
export function amount({ isTime }, period) {
	const units = isTime ? [" ns", " µs", " ms", " s"] : ["", " k", " M", " G", " T"];
	let unit = 0;
	for (; unit + 1 < units.length && period >= 999.5; unit++) period /= 1000;
	return (unit && period < 99.95 ? period.toPrecision(3) : period.toFixed(0)) + units[unit];
}

/** With as many decimals as the step has. @param {number} time @param {number} step */
export function seconds(time, step) {
	return time.toFixed(step.toFixed(9).replace(/^\d*\.|0*$/g, "").length);
}

/** @param {number} value */
export function hex(value) {
	return value.toString(16);
}

/** From 0 to 1, so that a few percent already show. @param {number} part @param {number} all */
export function heat(part, all) {
	return Math.min(1, Math.sqrt(share(part, all) * 2.5)).toFixed(2);
}

/** The scope and the rest, as "std::map<a::b>::" and "find": the scope goes first where room is short. @param {string} name */
export function splitScope(name) {
	let depth = 0, start = 0;
	for (let at = 0; at + 2 < name.length; at++) {
		depth += Number("<({".includes(name[at])) - Number(">)}".includes(name[at]));
		if (!depth && name.startsWith("::", at)) start = at + 2;
	}
	return [name.slice(0, start), name.slice(start)];
}
