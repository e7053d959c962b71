// usage: node runtime.js SECONDS. Keeps Node.js busy under deep stacks for that much CPU time.
"use strict";

/**
 * @param {number} depth
 * @returns {object}
 */
function tree(depth) {
	return depth ? { name: `node ${depth}`, children: [tree(depth - 1), tree(depth - 1)] } : {};
}

/** @type {((seed: number) => number)[]} */
const chores = [
	(seed) => JSON.parse(JSON.stringify(tree(6 + (seed % 4)))).name.length,
	(seed) => Array.from({ length: 2000 }, (_, i) => (i * seed) % 997).sort((a, b) => a - b)[0],
	(seed) => `${seed} lorem ipsum dolor `.repeat(200).replace(/\w+/g, (word) => word + "!").length,
	(seed) => new Map(Array.from({ length: 1000 }, (_, i) => [`key ${i + seed}`, i])).size,
	(seed) => new Function("x", `return [${seed}, x].map((y) => y * ${seed}).length`)(seed),
	(seed) => (BigInt(seed + 2) ** 2000n).toString().length,
];

/**
 * @param {number} depth
 * @param {number} seed
 * @returns {number}
 */
function descend(depth, seed) {
	if (!depth) return chores[seed % chores.length](seed);
	return 1 + (seed % 3 ? descend(depth - 1, seed) : [depth - 1].map((d) => descend(d, seed))[0]);
}

for (let seed = 0; process.cpuUsage().user < Number(process.argv[2]) * 1e6; seed++)
	descend(5 + (seed % 19), seed);
