/* A list with a cursor that holds only the rows in sight, so that its length costs nothing. */
import { clamp, html, onKeys, setChildren } from "./dom.js";

export const ROW_HEIGHT = 22;
const SPARE_ROWS = 8;

/**
 * @typedef {object} ListOptions
 * @property {string} id
 * @property {string} label
 * @property {number} count
 * @property {(index: number) => HTMLElement} row
 * @property {(index: number) => void} moved The user moved the cursor.
 * @property {(index: number) => void} opened
 * @property {(first: number, end: number) => Element} [overlay] Drawn over those rows.
 */

export class List {
	/** @param {ListOptions} options */
	constructor(options) {
		this.options = options;
		this.cursor = 0;
		this.wantsCentre = false;
		this.body = html("div", { class: "rows" });
		this.element = html("div", { id: options.id, class: "list", tabindex: 0, role: "listbox", "aria-label": options.label }, this.body);
		this.element.onscroll = () => this.draw();
		// Clicks redraw the rows, so a double click is told by its count.
		this.body.onclick = (event) => {
			const index = Math.floor((event.clientY - this.body.getBoundingClientRect().top) / ROW_HEIGHT);
			if (index >= options.count || getSelection()?.isCollapsed === false && event.detail < 2) return;
			this.move(index);
			if (event.detail === 2) options.opened(index);
		};
		new ResizeObserver(() => this.wantsCentre ? this.show(this.cursor) : this.draw()).observe(this.element);
		const page = () => Math.floor(this.element.clientHeight / ROW_HEIGHT) - 1;
		onKeys(this.element, {
			ArrowDown: () => this.move(this.cursor + 1),
			ArrowUp: () => this.move(this.cursor - 1),
			PageDown: () => this.move(this.cursor + page()),
			PageUp: () => this.move(this.cursor - page()),
			Home: () => this.move(0),
			End: () => this.move(Infinity),
			Enter: () => options.count && options.opened(this.cursor),
		});
	}

	/** @param {number} index */
	move(index) {
		if (!this.options.count) return;
		this.cursor = clamp(index, 0, this.options.count - 1);
		const top = this.cursor * ROW_HEIGHT;
		this.element.scrollTop = clamp(this.element.scrollTop, top + ROW_HEIGHT - this.element.clientHeight, top);
		this.options.moved(this.cursor);
		this.draw();
	}

	/** Sets the cursor, and centres it unless it is in sight. @param {number} index */
	show(index) {
		const { element } = this, top = index * ROW_HEIGHT;
		this.cursor = index;
		this.draw();
		if (this.wantsCentre || top < element.scrollTop || top + ROW_HEIGHT > element.scrollTop + element.clientHeight)
			element.scrollTop = top - Math.floor(element.clientHeight / 2 / ROW_HEIGHT) * ROW_HEIGHT;
		this.wantsCentre = !element.clientHeight;
		this.draw();
	}

	draw() {
		const { element, options } = this;
		const end = Math.min(options.count, Math.ceil((element.scrollTop + element.clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
		const first = clamp(Math.floor(element.scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0, end);
		const rows = [];
		for (let index = first; index < end; index++) {
			const row = options.row(index);
			row.id = `${options.id}-${index}`;
			row.role = "option";
			row.ariaSelected = String(index === this.cursor);
			row.ariaPosInSet = String(index + 1);
			row.ariaSetSize = String(options.count);
			rows.push(row);
		}
		this.body.style.height = `${options.count * ROW_HEIGHT}px`;
		this.body.style.paddingTop = `${first * ROW_HEIGHT}px`;
		setChildren(this.body, [...rows, options.overlay?.(first, end)]);
		element.setAttribute("aria-activedescendant", `${options.id}-${this.cursor}`);
	}
}
