/* Draws boxes, and lets pointer and keys zoom into them and open their functions. */
import { toFunction } from "./address.js";
import { FUNCTION_KIND } from "./data.js";
import { button, clamp, html, onKeys, setChildren, span } from "./dom.js";
import { fillerOf, lineage, pathTo } from "./flame_boxes.js";
import { counted, splitScope } from "./format.js";

/** @typedef {import("./flame_boxes.js").Box} Box */
/**
 * @typedef {object} Style
 * @property {(box: Box) => string} figures
 * @property {(box: Box) => import("./dom.js").Attributes} paint
 */

const LEVEL_HEIGHT = 20, LEAST_WIDTH = 2, LEAST_NAMED_WIDTH = 24, LETTER_WIDTH = 6.5;
/* A box that has this much of the zoomed one is still part of the stem. */
const STEM_SHARE = 0.9;
const NAMED_IN_FILLER = 3;

export class FlameGraph {
	/** @param {import("./app.js").App} app @param {import("./flame_boxes.js").Boxes} boxes @param {Style} style */
	constructor(app, boxes, style) {
		this.app = app;
		this.boxes = boxes;
		this.style = style;
		this.zoomed = this.cursor = boxes.follow(app.state.zoom);
		if (!app.state.function && this.zoomed.parent) app.remember(this.choice(this.zoomed));
		/** @type {Map<Box, HTMLElement>} */
		this.elements = new Map();
		/** @type {WeakMap<EventTarget, Box>} */
		this.boxOf = new WeakMap();
		this.width = 0;
		this.sheet = html("div", { class: "sheet" });
		this.graph = html("div", { id: "flame", class: "flame primary", tabindex: 0, role: "tree", "aria-label": "Flame graph" }, this.sheet);
		this.status = html("div", { class: "status", id: "flame-status" });
		this.tip = html("div", { class: "tip", hidden: true });
		this.element = html("div", { class: "pane" }, this.graph, this.status, this.tip);
		new ResizeObserver(() => {
			const isFirst = !this.width;
			if (this.sheet.clientWidth === this.width || !this.sheet.isConnected) return;
			this.draw();
			if (isFirst) this.skipStem();
		}).observe(this.graph);
		this.listen();
	}

	listen() {
		// The first click of two has zoomed, and moved the boxes from under the pointer.
		this.graph.onclick = (event) => {
			const box = event.target && this.boxOf.get(event.target);
			if (event.detail === 2) this.open(this.zoomed);
			else if (box) this.zoom(box);
		};
		this.graph.onpointermove = (event) => this.point(event);
		this.graph.onpointerleave = () => (this.tip.hidden = true);
		onKeys(this.graph, {
			ArrowUp: () => this.select(this.cursor.parent),
			ArrowDown: () => this.select([...this.elements.keys()].find(({ parent }) => parent === this.cursor)),
			ArrowLeft: () => this.step(-1),
			ArrowRight: () => this.step(1),
			Enter: () => this.cursor === this.zoomed ? this.open(this.cursor) : this.zoom(this.cursor),
			Escape: () => this.zoom(this.boxes.root),
			a: () => this.open(this.cursor),
		});
	}

	/** A filler widens with its parent; if that is as wide as it gets, a list shows what it holds. @param {Box} box */
	zoom(box) {
		if (!box.narrow) this.app.go({ ...this.choice(box), zoom: pathTo(box) });
		else if (box.parent && box.parent !== this.zoomed) this.zoom(box.parent);
		else this.open(box);
	}

	/** Makes a box's function that of the other tabs. @param {Box} box */
	choice(box) {
		return box.parent ? { ...this.destination(box), view: this.app.state.view } : {};
	}

	/**
	 * An inlined call opens inside the function that holds it, and a filler among the callers and callees of its parent.
	 * @param {Box} box @returns {import("./address.js").Changes}
	 */
	destination(box) {
		if (box.narrow) return { ...box.parent && this.choice(box.parent), view: "functions" };
		const { profile } = this.app, { tree } = this.boxes;
		if (profile.hostOf.has(box.id) && this.app.isFolded) return toFunction(profile, box.id);
		let node = box.nodes[0];
		while (profile.functions.kind[tree.key[node]] === FUNCTION_KIND.inlined) node = tree.parent[node];
		return { ...toFunction(profile, tree.key[node]), inline: node === box.nodes[0] ? "" : profile.functions.name[box.id] };
	}

	/** @param {Box} box */
	open(box) {
		if (box.parent) this.app.go(this.destination(box));
	}

	/** @param {number} direction */
	step(direction) {
		const level = [...this.elements.keys()].filter(({ depth }) => depth === this.cursor.depth);
		this.select(level[level.indexOf(this.cursor) + direction]);
	}

	/** @param {Box} box */
	nameOf(box) {
		if (box.narrow) return counted(box.narrow.length, "narrow function");
		return box.parent ? this.app.profile.functions.name[box.id] : "all";
	}

	/** @param {Box} box @param {number} width */
	labelOf(box, width) {
		if (width < LEAST_NAMED_WIDTH) return "";
		const name = this.app.shownName(this.nameOf(box));
		return name.length * LETTER_WIDTH > width ? splitScope(name)[1] : name;
	}

	/** A long run of callers that every stack shares would fill the first screen. */
	skipStem() {
		let end = this.zoomed;
		for (let next; (next = this.boxes.childrenOf(end)[0])?.weights[0].period >= STEM_SHARE * this.zoomed.weights[0].period;) end = next;
		if (this.zoomed.parent || end.depth * LEVEL_HEIGHT < this.graph.clientHeight / 2) return;
		this.graph.scrollTop = (end.depth - 3) * LEVEL_HEIGHT;
		this.select(end);
	}

	/** @param {Box} box */
	describe(box) {
		const { profile } = this.app;
		const isInlined = profile.functions.kind[box.id] === FUNCTION_KIND.inlined;
		const held = box.narrow?.slice(0, NAMED_IN_FILLER + 1).map((other, rank) => rank < NAMED_IN_FILLER ? this.nameOf(other) : "…");
		const place = held?.join(", ") ?? (box.parent && `${isInlined ? "inlined, " : ""}${profile.binaryOf(box.id)}`);
		return [span("name", this.nameOf(box)), place && span("faint", place), span("figures", this.style.figures(box))];
	}

	/** @param {Box | null | undefined} box */
	select(box) {
		if (!box) return;
		this.elements.get(this.cursor)?.removeAttribute("aria-selected");
		this.cursor = box;
		const element = this.elements.get(box);
		element?.setAttribute("aria-selected", "true");
		this.graph.setAttribute("aria-activedescendant", element?.id ?? "");
		const top = box.depth * LEVEL_HEIGHT;
		this.graph.scrollTop = clamp(this.graph.scrollTop, top + this.graph.clientHeight * (box === this.zoomed ? -0.25 : -0.9), top);
		setChildren(this.status, [
			...this.describe(box),
			span("faint hint", !this.zoomed.parent && "Click to zoom; double-click to open"),
			box.parent && this.app.link(this.destination(box), { id: "open", class: "button" }, box.narrow ? "List them" : "Open function"),
			this.zoomed.parent && button({ id: "zoom-out" }, "Zoom out", () => this.zoom(this.boxes.root)),
		]);
	}

	/** @param {PointerEvent} event */
	point(event) {
		const box = event.pointerType !== "touch" && event.target && this.boxOf.get(event.target);
		this.tip.hidden = !box;
		if (!box) return;
		setChildren(this.tip, this.describe(box));
		const { offsetWidth, offsetHeight } = this.tip;
		const fitsBelow = event.clientY + offsetHeight + 24 < innerHeight;
		this.tip.style.left = `${clamp(event.clientX + 12, 4, innerWidth - offsetWidth - 4)}px`;
		this.tip.style.top = `${event.clientY + (fitsBelow ? 18 : -offsetHeight - 10)}px`;
	}

	draw() {
		const { search } = this.app.state;
		const matches = search ? this.app.profile.matching(search) : null;
		const scale = (this.width = this.sheet.clientWidth) / this.zoomed.weights[0].period;
		let levels = 0;
		this.elements.clear();
		/** @param {Box} box @param {number} left @param {number} width */
		const place = (box, left, width) => {
			const element = html("div", {
				id: `box-${this.elements.size}`, role: "treeitem", "aria-level": box.depth + 1,
				"data-match": matches && box.parent ? Number((box.narrow ?? [box]).some(({ id }) => matches[id])) : undefined,
				"data-above": box.depth < this.zoomed.depth, ...box.narrow ? { class: "filler" } : this.style.paint(box),
			}, this.labelOf(box, width));
			element.style.left = `${left}px`;
			element.style.top = `${box.depth * LEVEL_HEIGHT}px`;
			element.style.width = `${width - 1}px`;
			levels = Math.max(levels, box.depth + 1);
			this.elements.set(box, element);
			this.boxOf.set(element, box);
		};
		for (const box of lineage(this.zoomed)) place(box, 0, this.width);
		const queue = [{ box: this.zoomed, left: 0 }];
		for (let { box, left } of queue) {
			const children = this.boxes.childrenOf(box);
			for (const [rank, child] of children.entries()) {
				const width = child.weights[0].period * scale;
				if (width < LEAST_WIDTH) {
					const filler = fillerOf(children.slice(rank)), room = filler.weights[0].period * scale;
					if (room >= LEAST_WIDTH) place(filler, left, room);
					break;
				}
				place(child, left, width);
				queue.push({ box: child, left });
				left += width;
			}
		}
		this.sheet.style.height = `${levels * LEVEL_HEIGHT}px`;
		setChildren(this.sheet, [...this.elements.values()]);
		this.select(this.elements.has(this.cursor) ? this.cursor : this.zoomed);
	}
}
