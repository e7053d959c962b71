/* Building elements. Text only ever enters the page as text nodes and attribute values. */

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/* Control characters, and those that would reorder the text around them. */
const INVISIBLE = /(?!\t)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** @param {string} text */
export function visible(text) {
	return text.replace(INVISIBLE, (character) => {
		const code = character.charCodeAt(0);
		return (code < 256 ? "\\x" : "\\u") + code.toString(16).padStart(2, "0");
	});
}

/**
 * Names that start with "--" are custom properties: the policy forbids style attributes.
 * @template {HTMLElement | SVGElement} E
 * @param {E} element @param {Attributes} attributes @param {Child[]} children
 */
function fill(element, attributes, children) {
	for (const [name, value] of Object.entries(attributes)) {
		if (name.startsWith("--")) element.style.setProperty(name, String(value));
		else if (value !== undefined && value !== false) element.setAttribute(name, visible(String(value)));
	}
	return setChildren(element, children);
}

/** @template {Element} E @param {E} element @param {Child[]} children */
export function setChildren(element, children) {
	element.replaceChildren();
	for (const child of children) if (child) element.append(typeof child === "string" ? visible(child) : child);
	return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {Attributes} attributes @param {(Child | Child[])[]} children
 */
export function html(tag, attributes = {}, ...children) {
	return fill(document.createElement(tag), attributes, children.flat());
}

/** @param {"svg" | "path"} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
	return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} name @param {(Child | Child[])[]} children */
export function span(name, ...children) {
	return html("span", { class: name }, ...children);
}

/** @param {Attributes} attributes @param {string} label @param {() => void} press */
export function button(attributes, label, press) {
	const element = html("button", { type: "button", ...attributes }, label);
	element.onclick = press;
	return element;
}

/** @param {string} id @param {string} label @param {boolean} isOn @param {(isOn: boolean) => void} set */
export function toggle(id, label, isOn, set) {
	return button({ id, "aria-pressed": String(isOn) }, label, () => set(!isOn));
}

/**
 * Runs the action named by a key, such as "ArrowUp" or "Shift+ArrowLeft".
 * @param {HTMLElement} element @param {Record<string, () => void>} actions
 */
export function onKeys(element, actions) {
	element.addEventListener("keydown", (event) => {
		const isTyping = event.target !== element && event.target instanceof Element &&
			event.target.matches(event.key === "Enter" ? "input, select, a, button" : "input, select");
		const action = actions[(event.shiftKey && event.key.length > 1 ? "Shift+" : "") + event.key];
		if (!action || isTyping || event.ctrlKey || event.altKey || event.metaKey) return;
		event.preventDefault();
		event.stopPropagation();
		action();
	});
}

/** @param {number} value @param {number} least @param {number} most */
export function clamp(value, least, most) {
	return Math.max(least, Math.min(value, most));
}
