/* What every view is given: the profile, the state, and ways to change that. */
import { addressOf, readAddress, scopeOf, toFunction } from "./address.js";
import { html } from "./dom.js";
import { Selection } from "./selection.js";

/** @typedef {import("./address.js").Changes} Changes */
/** @typedef {import("./dom.js").Child} Child */

/* Browsers refuse a flood of changes to the address, as from a key that is held down. */
const ADDRESS_DELAY = 120;

export class App {
	/** @param {import("./profile.js").Profile} profile @param {() => void} render */
	constructor(profile, render) {
		this.profile = profile;
		this.render = render;
		this.state = readAddress();
		this.selection = new Selection(profile, scopeOf(profile, this.state));
		this.timer = 0;
		window.addEventListener("popstate", () => this.enter(readAddress()));
	}

	/** @param {import("./address.js").State} state */
	enter(state) {
		window.clearTimeout(this.timer);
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
		window.clearTimeout(this.timer);
		this.timer = window.setTimeout(() => history.replaceState(null, "", addressOf(this.state)), ADDRESS_DELAY);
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

	/** @param {number} id @param {Changes} [more] */
	functionLink(id, more) {
		const name = this.profile.functions.name[id];
		const title = `${name} (${this.profile.binaryOf(id)})`;
		return this.link({ ...toFunction(this.profile, id), ...more }, { class: "name", title }, name);
	}

	/** The field that "/" leads to. @param {string} placeholder @param {() => void} changed */
	searchField(placeholder, changed) {
		const field = html("input", { id: "search", type: "search", placeholder, "aria-label": placeholder, spellcheck: "false" });
		field.value = this.state.search;
		field.oninput = () => {
			this.remember({ search: field.value });
			changed();
		};
		return field;
	}
}
