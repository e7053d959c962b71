/* How much a cost changed between two sets of runs, and how much of that may be chance: change_estimate of hotlens diff. */
import { share } from "./format.js";

/** @typedef {import("./flame_boxes.js").Weight} Weight */
/** @typedef {import("./data.js").Samples["events"][0]["whole"]} Whole */
/** @typedef {ReturnType<typeof summarise>} Summary */

/** @template T @param {T[]} all @param {(one: T, index: number) => number} valueOf */
function sumOf(all, valueOf) {
	return all.reduce((sum, one, index) => sum + valueOf(one, index), 0);
}

/**
 * One side's mean cost with its share of the lost samples, the least and most that those could make it, the variance between
 * its runs, and what one more sample adds.
 * @param {Whole[]} wholes @param {Weight[]} weights Both by run.
 */
function summarise(wholes, weights) {
	const count = wholes.length, period = sumOf(weights, (weight) => weight.period);
	const costs = weights.map((weight, run) => weight.period * (1 + share(wholes[run].lost, wholes[run].period)));
	const mean = sumOf(costs, (cost) => cost) / count;
	const step = share(sumOf(weights, ({ squares }) => squares), period) ||
		share(sumOf(wholes, (whole) => share(whole.period ** 2, whole.samples)), sumOf(wholes, (whole) => whole.period));
	return {
		count, mean, step: step / count,
		least: (period + sumOf(wholes, (whole, run) => weights[run].period < whole.period ? 0 : whole.lost)) / count,
		most: (period + sumOf(wholes, ({ lost }) => lost)) / count,
		variance: share(sumOf(costs, (cost) => (cost - mean) ** 2), count - 1),
	};
}

/** Welch's interval; a lone run is taken to vary as the other side's do. @param {number[]} quantiles @param {Summary} a @param {Summary} b */
function marginOfRuns(quantiles, a, b) {
	const isLone = a.count === 1 || b.count === 1, x = a.variance / a.count, y = b.variance / b.count;
	if (!(x + y)) return 0;
	const degrees = isLone ? a.count + b.count - 2 : (x + y) ** 2 / (x * x / (a.count - 1) + y * y / (b.count - 1));
	const at = (quantiles.length - 1) / degrees, below = Math.min(Math.floor(at), quantiles.length - 2);
	const quantile = quantiles[below] + (at - below) * (quantiles[below + 1] - quantiles[below]);
	return quantile * Math.sqrt(isLone ? (a.variance + b.variance) * (1 / a.count + 1 / b.count) : x + y);
}

/**
 * @param {import("./data.js").Samples} data @param {number[][]} runs The events before and after.
 * @param {Weight[]} weights One for each of those.
 */
export function changeOf({ events, quantiles }, runs, weights) {
	const [before, after] = runs.map((ids) => ids.map((id) => events[id].whole));
	const a = summarise(before, weights.slice(0, before.length)), b = summarise(after, weights.slice(before.length));
	const variance = Math.max(a.step * (a.mean + a.step) + b.step * (b.mean + b.step), a.mean * b.step + b.mean * a.step);
	const size = b.mean - a.mean, [lower, higher] = size > 0 ? [a, b] : [b, a];
	const margin = Math.max(quantiles[0] * Math.sqrt(variance), marginOfRuns(quantiles, a, b)) +
		(higher.mean - higher.least) + (lower.most - lower.mean);
	return { from: a.mean, to: b.mean, size, margin, verdict: Math.abs(size) <= margin ? "noise" : size > 0 ? "more" : "less" };
}
