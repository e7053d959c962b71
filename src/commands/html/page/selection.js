/* The samples of one event, narrowed to threads, a span of time and a cache line. */
import { splitAccess, THREAD_STATE } from "./data.js";
import { noWeights, sumBy, sumOnceBy, totalsOf } from "./tree.js";

/** @typedef {import("./profile.js").Profile} Profile */
/** @typedef {import("./tree.js").Weights} Weights */
/**
 * @typedef {object} Scope
 * @property {number} event
 * @property {?boolean[]} threads Null for all.
 * @property {?[number, number]} slices The first, and the one after the last; null for all.
 * @property {string} side Of wall time: "cpu", "waiting", or "" for both.
 * @property {number} line -1 for all samples.
 */
/** @typedef {{tree: import("./tree.js").Tree, self: Weights, total: Weights}} WeighedTree */

/** @param {number} event @returns {Scope} */
export function wholeEvent(event) {
	return { event, threads: null, slices: null, side: "", line: -1 };
}

/** @param {Profile} profile @param {Scope} scope @param {(row: number) => void} visit */
export function eachRow(profile, { event, threads, slices, side, line }, visit) {
	const { data } = profile, { rows } = data;
	const [first, end] = slices ?? [0, Infinity];
	for (let row = 0; row < rows.event.length; row++) {
		if (rows.event[row] !== event || rows.slice[row] < first || rows.slice[row] >= end) continue;
		if (threads && !threads[rows.thread[row]]) continue;
		if (side && (profile.stateOf(row) === THREAD_STATE.running) !== (side === "cpu")) continue;
		if (line < 0 || splitAccess(data, rows.access[row]).line === line) visit(row);
	}
}

export class Selection {
	/** @param {Profile} profile @param {Scope} scope */
	constructor(profile, scope) {
		this.profile = profile;
		this.scope = scope;
		this.event = profile.data.events[scope.event];
		this.isNarrowed = scope.threads !== null || scope.slices !== null || scope.side !== "" || scope.line >= 0;
		/** By node of the profile's stacks, as is `total`. */
		this.self = noWeights(profile.stacks.parent.length);
		eachRow(profile, scope, (row) => {
			this.self.period[profile.rowNodes[row]] += profile.data.rows.period[row];
			this.self.samples[profile.rowNodes[row]] += profile.data.rows.samples[row];
			this.self.squares[profile.rowNodes[row]] += profile.data.rows.squares?.[row] ?? 0;
		});
		this.total = totalsOf(profile.stacks, this.self);
		this.period = this.total.period[0];
		this.samples = this.total.samples[0];
		/** @type {{self: Weights, total: Weights}[]} Of the whole stacks, and of the folded ones. */
		this.functionSums = [];
		/** @type {WeighedTree | undefined} */
		this.folded = undefined;
	}

	/** @param {import("./profile.js").Grain} grain @returns {WeighedTree} */
	callTree(grain) {
		const { tree, nodeOf } = this.profile.callTree(grain);
		const self = sumBy(this.self, tree.parent.length, (node) => nodeOf[node]);
		return { tree, self, total: totalsOf(tree, self) };
	}

	/** The stacks, or with `own` their folded form, and the function of a node. @param {boolean} own */
	stacks(own) {
		const { profile } = this;
		if (!own) return { tree: profile.stacks, self: this.self, total: this.total, functionAt: profile.functionAt.bind(profile) };
		const folded = this.folded ??= this.callTree({ inlines: true, own });
		return { ...folded, functionAt: (/** @type {number} */ node) => node > 0 ? folded.tree.key[node] : -1 };
	}

	/** Each function's weight, without and with what it calls. */
	byFunction(own = false) {
		const { tree, self, total, functionAt } = this.stacks(own), { count } = this.profile;
		return this.functionSums[Number(own)] ??= { self: sumBy(self, count, functionAt), total: sumOnceBy(tree, total, count, functionAt) };
	}

	/** By function. @param {number} id */
	neighbours(id, own = false) {
		const { tree, total, functionAt } = this.stacks(own), { count } = this.profile;
		return {
			callers: sumOnceBy(tree, total, count, (node) => functionAt(node) === id ? functionAt(tree.parent[node]) : -1),
			callees: sumOnceBy(tree, total, count, (node) => functionAt(tree.parent[node]) === id ? functionAt(node) : -1),
		};
	}
}
