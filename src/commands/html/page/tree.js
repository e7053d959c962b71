/* Trees in preorder, as flat arrays: the nodes under a node are those from it up to its `end`. */

/** @typedef {{parent: Int32Array, end: Int32Array, key: Int32Array}} Tree */
/** @typedef {{period: Float64Array, samples: Float64Array, squares: Float64Array}} Weights By node, or by some key. */

/**
 * From nodes in any order that has parents first. `place` gives each one's new number.
 * @param {number[]} parents @param {number[]} keys
 */
export function treeFromParents(parents, keys) {
	const count = parents.length;
	const size = new Int32Array(count).fill(1);
	for (let node = count - 1; node > 0; node--) size[parents[node]] += size[node];
	const place = new Int32Array(count), used = new Int32Array(count);
	const parent = new Int32Array(count).fill(-1), key = new Int32Array(count).fill(-1);
	const end = new Int32Array(count).fill(count);
	for (let node = 1; node < count; node++) {
		const above = parents[node];
		place[node] = place[above] + 1 + used[above];
		used[above] += size[node];
		parent[place[node]] = place[above];
		key[place[node]] = keys[node];
		end[place[node]] = place[node] + size[node];
	}
	return { tree: { parent, end, key }, place };
}

/** @param {number} count @returns {Weights} */
export function noWeights(count) {
	return { period: new Float64Array(count), samples: new Float64Array(count), squares: new Float64Array(count) };
}

/** @param {Weights} weights @param {number} index */
export function weightAt({ period, samples, squares }, index) {
	return { period: period[index], samples: samples[index], squares: squares[index] };
}

/** Each node's weight with all that is under it. @param {Tree} tree @param {Weights} self */
export function totalsOf({ parent }, self) {
	const period = self.period.slice(), samples = self.samples.slice(), squares = self.squares.slice();
	for (let node = parent.length - 1; node > 0; node--) {
		period[parent[node]] += period[node];
		samples[parent[node]] += samples[node];
		squares[parent[node]] += squares[node];
	}
	return { period, samples, squares };
}

/**
 * Sums weights by a key below `count`; a key of -1 counts nowhere.
 * @param {Weights} weights @param {number} count @param {(index: number) => number} keyOf
 */
export function sumBy(weights, count, keyOf) {
	const sums = noWeights(count);
	for (let index = 0; index < weights.samples.length; index++) {
		const key = weights.samples[index] ? keyOf(index) : -1;
		if (key < 0) continue;
		sums.period[key] += weights.period[index];
		sums.samples[key] += weights.samples[index];
		sums.squares[key] += weights.squares[index];
	}
	return sums;
}

/**
 * As sumBy for a tree's totals, but a sample counts once for a key however often that recurs in its stack.
 * @param {Tree} tree @param {Weights} totals @param {number} count @param {(node: number) => number} keyOf
 */
export function sumOnceBy({ end }, totals, count, keyOf) {
	const countedUpTo = new Int32Array(count);
	return sumBy(totals, count, (node) => {
		const key = node ? keyOf(node) : -1;
		if (key < 0 || node < countedUpTo[key]) return -1;
		countedUpTo[key] = end[node];
		return key;
	});
}

/** The keys that have samples, heaviest first. @param {Weights} sums */
export function heaviest({ period, samples }) {
	const keys = [];
	for (let key = 0; key < samples.length; key++) if (samples[key]) keys.push(key);
	return keys.sort((a, b) => period[b] - period[a] || a - b);
}
