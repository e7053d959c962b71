/* The recording, with what is worked out once from it whatever is selected. */
import { FUNCTION_KIND, THREAD_STATE } from "./data.js";
import { treeFromParents } from "./tree.js";

/** @typedef {{inlines?: boolean, matched?: boolean, own?: boolean}} Grain */
/** @typedef {{tree: import("./tree.js").Tree, nodeOf: Int32Array}} CallTree Its keys are functions. */

const HUES = [30, 205, 130, 350, 55, 240, 170];

/** A tree that gains a node whenever `child` is asked for a new one. */
function growingTree() {
	const parents = [-1], keys = [-1];
	/** @type {Map<number, number>[]} For each function, its node under each parent. */
	const known = [];
	/** @param {number} parent @param {number} key */
	const child = (parent, key) => {
		let node = (known[key] ??= new Map()).get(parent);
		if (node === undefined) {
			known[key].set(parent, (node = parents.length));
			parents.push(parent);
			keys.push(key);
		}
		return node;
	};
	return { parents, keys, child };
}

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
		/** The short form of each name that has one. */
		this.shortNames = new Map(data.functions.shortName.flatMap((name, id) => name ? [[data.functions.name[id], name]] : []));
		this.canFold = data.functions.isOwn.includes(0) && data.functions.isOwn.includes(1);
		/** @type {Map<number, number>} The real function that holds each inlined one. */
		this.hostOf = new Map();
		data.frames.inline.forEach((innermost, frame) => {
			for (let call = innermost; call >= 0; call = data.inlines.parent[call])
				this.hostOf.set(data.inlines.function[call], data.frames.function[frame]);
		});
	}

	/** The function of a node of `stacks`; -1 for the root. @param {number} node */
	functionAt(node) {
		return node > 0 ? this.data.frames.function[this.stacks.key[node]] : -1;
	}

	/** The THREAD_STATE of a row. @param {number} row */
	stateOf(row) {
		return this.functions.state[this.functionAt(this.rowNodes[row])] ?? THREAD_STATE.running;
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
		const matches = matcher(search), { name, shortName } = this.functions;
		return Uint8Array.from(name, (whole, id) => matches(whole) || Number(shortName[id] !== "" && matches(shortName[id])));
	}

	/** The stacks by function instead of by instruction. @param {Grain} grain */
	callTree(grain) {
		const name = `${!!grain.inlines && this.data.inlines.parent.length > 0} ${!!grain.matched} ${!!grain.own}`;
		const made = this.callTrees.get(name) ?? (grain.own ? this.foldStacks(grain) : this.mergeStacks(grain));
		this.callTrees.set(name, made);
		return made;
	}

	/** For each inlined function, the busiest of its copies in its binary; for any other, itself. */
	standIns() {
		const { frames, inlines, rows } = this.data;
		const samples = new Float64Array(this.stacks.key.length), busy = new Float64Array(this.count);
		this.rowNodes.forEach((node, row) => (samples[node] += rows.samples[row]));
		for (let node = samples.length - 1; node > 0; node--) {
			samples[this.stacks.parent[node]] += samples[node];
			for (let call = frames.inline[this.stacks.key[node]]; call >= 0; call = inlines.parent[call]) busy[inlines.function[call]] += samples[node];
		}
		/** @param {number} id */
		const label = (id) => `${this.functions.binary[id]} ${this.functions.name[id]}`;
		const busiest = new Map([...this.hostOf.keys()].sort((a, b) => busy[a] - busy[b]).map((id) => [label(id), id]));
		return this.functions.name.map((_, id) => this.hostOf.has(id) ? busiest.get(label(id)) ?? id : id);
	}

	/** Only the user's functions. A stack with none keeps its last real one, as with --own-code. @param {Grain} grain @returns {CallTree} */
	foldStacks(grain) {
		const whole = this.callTree({ ...grain, own: false }), { match } = this.functions;
		const standIns = grain.matched ? match : this.standIns();
		const { parents, keys, child } = growingTree();
		const kept = new Int32Array(whole.tree.key.length);
		for (let node = 1; node < kept.length; node++) {
			const id = whole.tree.key[node], above = kept[whole.tree.parent[node]];
			kept[node] = this.functions.isOwn[id] ? child(above, standIns[id]) : above;
		}
		const folded = whole.nodeOf.map((node, stack) => stack && (kept[node] || child(0, standIns[this.functionAt(stack)])));
		const { tree, place } = treeFromParents(parents, keys);
		return { tree, nodeOf: folded.map((node) => place[node]) };
	}

	/** @param {Grain} grain @returns {CallTree} */
	mergeStacks(grain) {
		const { frames, inlines } = this.data;
		const { parents, keys, child: childByKey } = growingTree();
		/** @param {number} parent @param {number} id */
		const child = (parent, id) => {
			const key = grain.matched ? this.functions.match[id] : id;
			if (grain.matched && key === keys[parent] && this.functions.kind[key] === FUNCTION_KIND.unknown) return parent;
			return childByKey(parent, key);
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
