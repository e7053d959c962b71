/* The boxes of a flame graph, made only as far as they are looked at. */
import { weightAt } from "./tree.js";

/** @typedef {import("./selection.js").WeighedTree} WeighedTree */
/** @typedef {{period: number, samples: number, squares: number}} Weight */
/**
 * @typedef {object} Box
 * @property {number} id Its function; -1 for the root.
 * @property {?Box} parent
 * @property {number} depth
 * @property {Weight[]} weights One for each side of a comparison.
 * @property {number[]} nodes Those of the tree that it stands for.
 * @property {number[]} origins Inverted: the node that each of those stacks ends in.
 * @property {Box[]} [children]
 * @property {Box[]} [narrow] Only of a filler: the boxes that it stands for.
 */

/** @param {Weight} sum @param {Weight} weight */
function addWeight(sum, { period, samples, squares }) {
	sum.period += period;
	sum.samples += samples;
	sum.squares += squares;
}

export class Boxes {
	/** The sides share one tree; the first gives the widths. @param {WeighedTree[]} sides @param {boolean} isInverted */
	constructor(sides, isInverted) {
		this.sides = sides;
		this.tree = sides[0].tree;
		this.isInverted = isInverted;
		/** @type {Box} */
		this.root = {
			id: -1, parent: null, depth: 0, nodes: [0], origins: [],
			weights: sides.map(({ total }) => weightAt(total, 0)),
		};
	}

	/** Widest first. @param {Box} box */
	childrenOf(box) {
		return box.children ??= this.expand(box).filter(({ weights }) => weights[0].period)
			.sort((a, b) => b.weights[0].period - a.weights[0].period || a.id - b.id);
	}

	/** @param {Box} box */
	expand(box) {
		const { sides, tree, isInverted } = this;
		/** @type {Map<number, Box>} */
		const children = new Map();
		/** @param {number} node @param {number} origin */
		const add = (node, origin) => {
			const id = tree.key[node];
			let child = children.get(id);
			if (!child) {
				const weights = sides.map(() => ({ period: 0, samples: 0, squares: 0 }));
				children.set(id, (child = { id, parent: box, depth: box.depth + 1, weights, nodes: [], origins: [] }));
			}
			child.nodes.push(node);
			child.origins.push(origin);
			for (let side = 0; side < sides.length; side++)
				addWeight(child.weights[side], weightAt(isInverted ? sides[side].self : sides[side].total, origin));
		};
		if (!isInverted) {
			for (let node = box.nodes[0] + 1; node < tree.end[box.nodes[0]]; node = tree.end[node]) add(node, node);
		} else if (box.parent) {
			box.nodes.forEach((node, index) => tree.parent[node] > 0 && add(tree.parent[node], box.origins[index]));
		} else {
			for (let node = 1; node < tree.end[0]; node++)
				if (sides.some(({ self }) => self.samples[node])) add(node, node);
		}
		return [...children.values()];
	}

	/** The last box that is there of a path from pathTo. @param {string} path */
	follow(path) {
		let box = this.root;
		for (const id of path.split(".")) {
			const child = this.childrenOf(box).find((other) => String(other.id) === id);
			if (!child) break;
			box = child;
		}
		return box;
	}
}

/** One box in the place of siblings that are too narrow to draw. @param {Box[]} narrow @returns {Box} */
export function fillerOf(narrow) {
	const weights = narrow[0].weights.map((_, side) => {
		const sum = { period: 0, samples: 0, squares: 0 };
		for (const box of narrow) addWeight(sum, box.weights[side]);
		return sum;
	});
	return { id: -1, parent: narrow[0].parent, depth: narrow[0].depth, weights, nodes: [], origins: [], children: [], narrow };
}

/** From the root down. @param {Box} box */
export function lineage(box) {
	const boxes = [];
	for (let at = /** @type {?Box} */ (box); at; at = at.parent) boxes.push(at);
	return boxes.reverse();
}

/** @param {Box} box */
export function pathTo(box) {
	return lineage(box).slice(1).map(({ id }) => id).join(".");
}
