/* The selection's samples, spread over one function's instructions, lines, loops and inlined calls. */
import { hex } from "./format.js";
import { noWeights, sumBy, sumOnceBy } from "./tree.js";

/** @typedef {import("./data.js").Code} Code */
/** @typedef {import("./tree.js").Weights} Weights */

const COLD_PREFIX = "cold+";

/** What a jump to the instruction says: "4c", or "cold+1a". @param {Code} code @param {number} index */
export function labelOf(code, index) {
	return (index >= code.parts[1]?.first ? COLD_PREFIX : "") + hex(code.offset[index]);
}

/** The instruction that covers an offset in one of the parts, or -1. @param {Code} code @param {number} id @param {number} offset */
export function instructionAt(code, id, offset) {
	const part = code.parts.findIndex((other) => other.function === id);
	if (part < 0 || !(offset >= 0)) return -1;
	let low = code.parts[part].first, high = code.parts[part + 1]?.first ?? code.offset.length;
	while (high - low > 1) {
		const middle = (low + high) >> 1;
		if (code.offset[middle] <= offset) low = middle;
		else high = middle;
	}
	return low;
}

/** @param {Code} code @param {string} label */
export function instructionLabelled(code, label) {
	const part = code.parts[Number(label.startsWith(COLD_PREFIX))];
	return part ? instructionAt(code, part.function, parseInt(label.replace(COLD_PREFIX, ""), 16)) : -1;
}

/** Whether a loop or inlined call is, or lies inside, another. @param {{parent: number}[]} all @param {number} inner @param {number} outer */
export function isWithin(all, inner, outer) {
	while (inner > outer) inner = all[inner].parent;
	return inner === outer;
}

export class CodeCosts {
	/** @param {import("./selection.js").Selection} selection @param {Code} code */
	constructor(selection, code) {
		const { stacks, data: { frames } } = selection.profile;
		this.selection = selection;
		this.code = code;
		this.count = code.offset.length;
		const ofFrame = Int32Array.from(frames.function, (id, frame) => instructionAt(code, id, frames.offset[frame]));
		/** For each node of the stacks; -1 outside the function. */
		this.instructionOf = stacks.parent.map((_, node) => node ? ofFrame[stacks.key[node]] : -1);
		this.self = sumBy(selection.self, this.count, (node) => this.instructionOf[node]);
		this.calls = this.under(this.count, (index) => index);
		const own = sumBy(this.self, 1, () => 0);
		this.period = own.period[0];
		this.samples = own.samples[0];
		this.periodWithCalls = this.within(1, () => 0).period[0];
	}

	/** The samples in calls from instructions, by a key. @param {number} count @param {(index: number) => number} keyOf */
	under(count, keyOf) {
		const { profile: { stacks }, total } = this.selection;
		return sumOnceBy(stacks, total, count, (node) => {
			const index = this.instructionOf[stacks.parent[node]];
			return index < 0 ? -1 : keyOf(index);
		});
	}

	/** The same with the instructions' own samples. @param {number} count @param {(index: number) => number} keyOf */
	within(count, keyOf) {
		const { profile: { stacks }, total } = this.selection;
		return sumOnceBy(stacks, total, count, (node) => this.instructionOf[node] < 0 ? -1 : keyOf(this.instructionOf[node]));
	}

	/** By function. @param {number} index */
	calleesOf(index) {
		const { profile, total } = this.selection;
		return sumOnceBy(profile.stacks, total, profile.count, (node) =>
			this.instructionOf[profile.stacks.parent[node]] === index ? profile.functionAt(node) : -1);
	}

	/**
	 * The function's own samples in each loop or inlined call, with those nested in it.
	 * @param {{parent: number}[]} all Parents come first. @param {number[]} innermost By instruction.
	 */
	nested(all, innermost) {
		const sums = sumBy(this.self, all.length, (index) => innermost[index]);
		for (let id = all.length - 1; id >= 0; id--) {
			if (all[id].parent < 0) continue;
			sums.period[all[id].parent] += sums.period[id];
			sums.samples[all[id].parent] += sums.samples[id];
		}
		return sums;
	}

	/** Each loop with all that it calls. */
	loopsWithCalls() {
		const { loops, loop } = this.code;
		const sums = noWeights(loops.length);
		for (const depth of new Set(loops.map((other) => other.depth))) {
			const level = this.within(loops.length, (index) => {
				let id = loop[index];
				while (id >= 0 && loops[id].depth > depth) id = loops[id].parent;
				return loops[id]?.depth === depth ? id : -1;
			});
			level.period.forEach((period, id) => (sums.period[id] += period));
			level.samples.forEach((samples, id) => (sums.samples[id] += samples));
		}
		return sums;
	}

	/** The instructions with samples in or under them, hottest first. */
	ranked() {
		const { self, calls } = this;
		return [...self.period.keys()].filter((index) => self.samples[index] || calls.samples[index])
			.sort((a, b) => self.period[b] - self.period[a] || calls.period[b] - calls.period[a]);
	}

	/** The hottest instruction that passes, else the first, else -1. @param {(index: number) => boolean} passes */
	hottest(passes) {
		return this.ranked().find(passes) ?? this.code.offset.findIndex((_, index) => passes(index));
	}
}
