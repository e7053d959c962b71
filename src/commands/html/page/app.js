/* What every view is given: the profile, the state, and ways to change that. */
import { addressOf, readAddress, scopeOf, toFunction } from "./address.js";
import { html, onKeys, span, toggle } from "./dom.js";
import { splitScope } from "./format.js";
import { Selection } from "./selection.js";

/** @typedef {import("./address.js").Changes} Changes */
/** @typedef {import("./dom.js").Child} Child */

/* Browsers refuse a flood of changes to the address, as from a key that is held down. */
const ADDRESS_DELAY = 120;

/** Each view has one main part, which takes the arrow keys. */
export function focusPrimary() {
	/** @type {?HTMLElement} */ (document.querySelector(".primary"))?.focus({ preventScroll: true });
}

export class App {
	/** @param {import("./profile.js").Profile} profile @param {() => void} render */
	constructor(profile, render) {
		this.profile = profile;
		this.render = render;
		this.state = readAddress();
		this.selection = new Selection(profile, scopeOf(profile, this.state));
		this.timer = 0;
		this.rememberedAt = -Infinity;
		window.addEventListener("popstate", () => this.enter(readAddress()));
	}

	/** @param {import("./address.js").State} state */
	enter(state) {
		this.state = state;
		const scope = scopeOf(this.profile, state);
		if (JSON.stringify(scope) !== JSON.stringify(this.selection.scope))
			this.selection = new Selection(this.profile, scope);
		this.render();
	}

	/** A step that the browser's Back undoes. @param {Changes} changes */
	go(changes) {
		const state = { ...this.state, ...changes };
		history.replaceState(null, "", addressOf(this.state));
		if (addressOf(state) !== addressOf(this.state)) history.pushState(null, "", addressOf(state));
		this.enter(state);
	}

	/** A small change that the view has already shown. @param {Changes} changes */
	remember(changes) {
		Object.assign(this.state, changes);
		const write = () => history.replaceState(null, "", addressOf(this.state));
		window.clearTimeout(this.timer);
		if (performance.now() - this.rememberedAt > ADDRESS_DELAY) write();
		else this.timer = window.setTimeout(write, ADDRESS_DELAY);
		this.rememberedAt = performance.now();
	}

	/** @param {Changes} changes @param {import("./dom.js").Attributes} attributes @param {Child[]} children */
	link(changes, attributes, ...children) {
		const link = html("a", { href: addressOf({ ...this.state, ...changes }), ...attributes }, children);
		link.onclick = (event) => {
			event.stopPropagation();
			if (event.ctrlKey || event.metaKey || event.shiftKey) return;
			event.preventDefault();
			this.go(changes);
		};
		return link;
	}

	/** Whether the runtime is folded into the user's own code. */
	get isFolded() {
		return this.profile.canFold && (this.state.own ? this.state.own === "1" : this.profile.data.opensFolded);
	}

	switchFolding() {
		this.go({ own: this.isFolded ? "0" : "1", zoom: "" });
	}

	foldingToggle() {
		return this.profile.canFold && toggle("own", "Own code", this.isFolded, () => this.switchFolding());
	}

	/** @param {string} name */
	shownName(name) {
		return this.state.names ? name : this.profile.shortNames.get(name) ?? name;
	}

	/** @param {number} id @param {Changes} [more] */
	functionLink(id, more) {
		const name = this.profile.functions.name[id], [scope, own] = splitScope(this.shownName(name));
		const title = `${name} (${this.profile.binaryOf(id)})`;
		return this.link({ ...toFunction(this.profile, id), ...more }, { class: "name scoped", title }, span("scope-name", scope), span("own-name", own));
	}

	/**
	 * The field that "/" leads to.
	 * @param {"search" | "find"} name @param {string} placeholder @param {() => void} changed
	 * @param {() => boolean} [entered] False to stay in it.
	 */
	searchField(name, placeholder, changed, entered = () => true) {
		const field = html("input", { id: "search", type: "search", placeholder, "aria-label": placeholder, spellcheck: "false" });
		field.value = this.state[name];
		field.onfocus = () => field.select();
		const typed = () => {
			this.remember({ [name]: field.value });
			changed();
		};
		field.oninput = typed;
		onKeys(field, {
			Enter: () => entered() && focusPrimary(),
			Escape: () => {
				field.value = "";
				typed();
				focusPrimary();
			},
		});
		return field;
	}
}
