/* The recording, with what is worked out once from it whatever is selected. */
import { FUNCTION_KIND } from "./data.js";
import { treeFromParents } from "./tree.js";

/** @typedef {{inlines?: boolean, matched?: boolean}} Grain */
/** @typedef {{tree: import("./tree.js").Tree, nodeOf: Int32Array}} CallTree Its keys are functions. */

const HUES = [30, 205, 130, 350, 55, 240, 170];

export class Profile {
	/** @param {import("./data.js").Samples} data @param {import("./data.js").About} about */
	constructor(data, about) {
		this.data = data;
		this.about = about;
		this.functions = data.functions;
		this.count = data.functions.name.length;
		const { tree, place } = treeFromParents(data.nodes.back.map((back, node) => node - back), data.nodes.frame);
		/** Its keys are frames. */
		this.stacks = tree;
		this.hasStacks = tree.parent.some((parent) => parent > 0);
		this.rowNodes = new Int32Array(data.rows.step.length);
		for (let row = 0, node = 0; row < this.rowNodes.length; row++) this.rowNodes[row] = place[(node += data.rows.step[row])];
		/** @type {Map<string, CallTree>} */
		this.callTrees = new Map();
		/** @type {Map<string, number[]>} */
		this.idsByName = new Map();
		data.functions.name.forEach((name, id) => {
			if (data.functions.kind[id] === FUNCTION_KIND.inlined) return;
			if (!this.idsByName.has(name)) this.idsByName.set(name, []);
			this.named(name).push(id);
		});
		this.hues = this.chooseHues();
	}

	/** The function of a node of `stacks`; -1 for the root. @param {number} node */
	functionAt(node) {
		return node > 0 ? this.data.frames.function[this.stacks.key[node]] : -1;
	}

	/** @param {number} id */
	binaryOf(id) {
		return this.data.binaries[this.functions.binary[id]];
	}

	/** The busiest binaries get a colour each. */
	chooseHues() {
		const samples = this.data.binaries.map(() => 0);
		this.rowNodes.forEach((node, row) => {
			samples[this.functions.binary[this.functionAt(node)]] += this.data.rows.samples[row];
		});
		const hues = samples.map(() => 0);
		[...samples.keys()].sort((a, b) => samples[b] - samples[a]).forEach((binary, rank) => {
			hues[binary] = HUES[rank % HUES.length];
		});
		return hues;
	}

	/** The functions that an address can name, in order. @param {string} name */
	named(name) {
		return this.idsByName.get(name) ?? [];
	}

	/** Text to look for, or /a pattern/. Gives a flag for each function. @param {string} search */
	matching(search) {
		return Uint8Array.from(this.functions.name, matcher(search));
	}

	/** The stacks by function instead of by instruction. @param {Grain} grain */
	callTree(grain) {
		const name = `${!!grain.inlines && this.data.inlines.parent.length > 0} ${!!grain.matched}`;
		const made = this.callTrees.get(name) ?? this.mergeStacks(grain);
		this.callTrees.set(name, made);
		return made;
	}

	/** @param {Grain} grain @returns {CallTree} */
	mergeStacks(grain) {
		const { frames, inlines } = this.data;
		const parents = [-1], keys = [-1];
		/** @type {Map<number, number>[]} For each function, its node under each parent. */
		const known = [];
		/** @param {number} parent @param {number} id */
		const child = (parent, id) => {
			const key = grain.matched ? this.functions.match[id] : id;
			if (grain.matched && key === keys[parent] && this.functions.kind[key] === FUNCTION_KIND.unknown) return parent;
			let node = (known[key] ??= new Map()).get(parent);
			if (node === undefined) {
				known[key].set(parent, (node = parents.length));
				parents.push(parent);
				keys.push(key);
			}
			return node;
		};
		const merged = new Int32Array(this.stacks.parent.length);
		/** @type {number[]} */
		const chain = [];
		for (let node = 1; node < merged.length; node++) {
			const frame = this.stacks.key[node];
			merged[node] = child(merged[this.stacks.parent[node]], frames.function[frame]);
			for (let call = grain.inlines ? frames.inline[frame] : -1; call >= 0; call = inlines.parent[call])
				chain.push(inlines.function[call]);
			for (let id; (id = chain.pop()) !== undefined;) merged[node] = child(merged[node], id);
		}
		const { tree, place } = treeFromParents(parents, keys);
		return { tree, nodeOf: merged.map((node) => place[node]) };
	}
}

/** Case is ignored; a pattern that is not yet whole matches nothing. @param {string} search */
export function matcher(search) {
	const isPattern = /^\/.+\/$/.test(search);
	try {
		const pattern = new RegExp(isPattern ? search.slice(1, -1) : search.replace(/\W/g, "\\$&"), "i");
		return (/** @type {string} */ text) => Number(pattern.test(text));
	} catch {
		return () => 0;
	}
}
