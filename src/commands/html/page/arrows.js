/* The jumps of a function, drawn in the gutter of its listing. */
import { svg } from "./dom.js";
import { ROW_HEIGHT } from "./list.js";

const LANE_WIDTH = 6, MARGIN = 10, NARROW_WINDOW = 700;
/* Longer jumps, and those that find no lane, are drawn only under the cursor. */
const LONGEST = 200;

export class Arrows {
	/** @param {number[]} targets By instruction; -1 where there is no jump. @param {number} windowWidth */
	constructor(targets, windowWidth) {
		this.lanes = windowWidth > NARROW_WINDOW ? 6 : 1;
		this.jumps = [...targets.keys()].filter((from) => targets[from] >= 0).map((from) => {
			const to = targets[from];
			return { from, to, top: Math.min(from, to), bottom: Math.max(from, to), lane: this.lanes };
		}).sort((a, b) => a.bottom - a.top - (b.bottom - b.top));
		const taken = new Uint8Array(targets.length);
		for (const jump of this.jumps.filter(({ top, bottom }) => bottom - top <= LONGEST)) {
			const rows = taken.subarray(jump.top, jump.bottom + 1);
			const busy = rows.reduce((lanes, more) => lanes | more);
			for (jump.lane = 0; jump.lane < this.lanes && busy >> jump.lane & 1;) jump.lane++;
			rows.forEach((lanes, row) => (rows[row] = lanes | 1 << jump.lane));
		}
		this.width = this.jumps.reduce((most, { lane }) => Math.max(most, (lane + 1) * LANE_WIDTH + MARGIN), 0);
	}

	/** @param {number} first @param {number} end The rows in sight. @param {number} cursor */
	draw(first, end, cursor) {
		/** @param {number} row */
		const middle = (row) => (Math.max(first - 1, Math.min(row, end)) - first + 0.5) * ROW_HEIGHT;
		const paths = { quiet: "", active: "" };
		for (const { from, to, top, bottom, lane } of this.jumps) {
			const isActive = from === cursor || to === cursor;
			if (bottom < first || top >= end || (lane === this.lanes && !isActive)) continue;
			const left = this.width - MARGIN - lane * LANE_WIDTH - 2.5, right = this.width - 2;
			paths[isActive ? "active" : "quiet"] += `M${right} ${middle(from) + 1.5}H${left}V${middle(to) - 0.5}H${right}m-4-3l4 3l-4 3`;
		}
		return svg("svg", { class: "arrows", width: this.width, height: (end - first) * ROW_HEIGHT, "--top": `${first * ROW_HEIGHT}px`, "aria-hidden": "true" },
			...Object.entries(paths).map(([name, d]) => svg("path", { class: name, d })));
	}
}
