/* Reads the page's blocks, and draws the frame around the view that the address names. */
import { aboutView } from "./about_view.js";
import { functionOf } from "./address.js";
import { App, focusPrimary } from "./app.js";
import { cacheView } from "./cache_view.js";
import { readBlock } from "./data.js";
import { differenceView } from "./difference_view.js";
import { button, html, onKeys, setChildren, visible } from "./dom.js";
import { flameView } from "./flame_view.js";
import { amount, counted } from "./format.js";
import { functionView } from "./function_view.js";
import { functionsView } from "./functions_view.js";
import { Profile } from "./profile.js";
import { timeline } from "./timeline.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {{name: string, title: string, draw: (app: App) => Child[] | Promise<Child[]>, isWhole?: boolean}} View */

/** The first is the default. One that `isWhole` cannot be narrowed. @param {App} app @returns {View[]} */
function viewsOf({ profile: { data } }) {
	return [
		data.events.some(({ isHidden }) => isHidden) && { name: "difference", title: "Difference", draw: differenceView, isWhole: true },
		{ name: "flame", title: "Flame graph", draw: flameView },
		{ name: "functions", title: "Functions", draw: functionsView },
		{ name: "function", title: "Code", draw: functionView },
		data.cache.lines.length > 0 && { name: "cache", title: "Cache lines", draw: cacheView },
		{ name: "about", title: "About", draw: aboutView, isWhole: true },
	].filter((view) => view !== false);
}

/** @param {App} app */
function eventMenu(app) {
	const events = app.profile.data.events.filter(({ isHidden }) => !isHidden);
	if (events.length < 2) return html("b", {}, events[0].name);
	const menu = html("select", { id: "event", "aria-label": "Event" }, events.map(({ name }, id) =>
		html("option", { selected: id === app.selection.scope.event }, name)));
	menu.onchange = () => app.go({ event: String(menu.selectedIndex || "") });
	return menu;
}

/** @param {App} app @param {View[]} views @param {View} current */
function header(app, views, current) {
	const isDark = app.state.theme ? app.state.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
	return html("header", {},
		html("h1", {}, html("b", {}, "hotlens"), " ", app.profile.about.title),
		html("nav", {}, views.map(({ name, title }) =>
			app.link({ view: name }, { id: `tab-${name}`, "aria-current": name === current.name && "page" }, title))),
		button({ id: "theme", title: "Switch between light and dark" }, isDark ? "Light" : "Dark", () => app.go({ theme: isDark ? "light" : "dark" })));
}

/** @param {App} app @param {View} view */
function scopeBar(app, view) {
	const { selection } = app;
	if (view.name === "about") return null;
	if (view.isWhole) {
		const baseline = app.profile.about.facts.filter(([label]) => label === "Baseline").map(([, path]) => path).join(", ");
		return html("section", { class: "scope" }, html("div", { class: "toolbar" }, eventMenu(app), `against ${baseline}`));
	}
	const { controls, charts } = timeline(app, view.name === "function" ? functionOf(app.profile, app.state) : -1);
	const total = html("span", { id: "total", class: "figures", "data-period": selection.period },
		`${counted(selection.samples, "sample")} · ${amount(selection.event, selection.period)}`);
	return html("section", { class: "scope" }, html("div", { class: "toolbar" }, eventMenu(app), total, controls), charts);
}

/** @param {App} app */
function footer(app) {
	const { warnings, omissions } = app.profile.about;
	/** @param {string[]} texts @param {string} noun */
	const first = (texts, noun) => texts.length > 0 &&
		app.link({ view: "about" }, { class: noun }, `${counted(texts.length, noun)}: ${texts[0].split("\n")[0]}`);
	return warnings.length + omissions.length > 0 && html("footer", {}, first(omissions, "omission"), first(warnings, "warning"));
}

/** On a small screen the whole page scrolls. A new place opens at the top, or as near to that as shows its main part. */
function scrollToStart() {
	const [main, primary] = ["main", ".primary"].map((selector) => document.querySelector(selector)?.getBoundingClientRect());
	const wanted = document.body.dataset.view === "function" && main && primary ? primary.bottom - innerHeight : -scrollY;
	scrollTo(0, scrollY + Math.min(wanted, main?.top ?? 0));
}

/** The focus stays where it was within a view, and otherwise goes to the view's main part. @param {App} app */
async function render(app) {
	const { state } = app, { body } = document;
	const views = viewsOf(app), view = views.find(({ name }) => name === state.view) ?? views[0];
	body.ariaBusy = "true";
	const isEmpty = !app.selection.samples && !view.isWhole && view.name !== "cache";
	const content = isEmpty ? [html("p", { class: "empty" }, "No samples are in this selection.")] : await view.draw(app);
	if (state !== app.state) return;
	const focused = body.dataset.view === view.name ? document.activeElement?.id : "";
	const scrolled = [...document.querySelectorAll("[data-keeps-scroll]")].map(({ id, scrollTop }) => ({ id, scrollTop }));
	document.documentElement.dataset.theme = state.theme;
	document.title = visible(`${view.name === "function" ? `${state.function} · ` : ""}${app.profile.about.title} · hotlens`);
	setChildren(/** @type {HTMLElement} */ (document.getElementById("app")),
		[header(app, views, view), scopeBar(app, view), html("main", {}, content), view.name !== "about" && footer(app)]);
	for (const { id, scrollTop } of scrolled) document.getElementById(id)?.scrollTo(0, scrollTop);
	const target = focused && document.getElementById(focused);
	if (target) target.focus({ preventScroll: true });
	else focusPrimary();
	const place = view.name === "function" ? `${view.name} ${state.function} ${state.namesake}` : view.name;
	const hasMoved = body.dataset.place !== undefined && body.dataset.place !== place;
	Object.assign(body.dataset, { view: view.name, place });
	if (hasMoved) scrollToStart();
	// Lists and graphs fill themselves in the frame that gives them a size.
	requestAnimationFrame(() => setTimeout(() => state === app.state && (body.ariaBusy = "false")));
}

/** @param {unknown} error */
function showFailure(error) {
	document.getElementById("app")?.replaceChildren(html("p", { class: "empty", role: "alert" },
		`This page cannot be shown. The file may be cut short or damaged, or the browser too old. (${error})`));
	document.body.ariaBusy = "false";
	throw error;
}

async function start() {
	const [samples, about] = await Promise.all([readBlock("samples"), readBlock("about")]);
	const profile = new Profile(/** @type {import("./data.js").Samples} */ (samples), /** @type {import("./data.js").About} */ (about));
	/** @type {App} */
	const app = new App(profile, () => render(app).catch(showFailure));
	/** @param {number} index */
	const openTab = (index) => () => viewsOf(app)[index] && app.go({ view: viewsOf(app)[index].name });
	onKeys(document.body, {
		"/": () => document.getElementById("search")?.focus(),
		t: () => document.getElementById("timeline")?.focus(),
		O: () => app.switchFolding(),
		W: () => app.go({ names: app.state.names ? "" : "whole" }),
		"?": () => app.go({ view: "about" }),
		...Object.fromEntries([1, 2, 3, 4, 5, 6].map((number) => [number, openTab(number - 1)])),
	});
	await render(app);
}

document.addEventListener("DOMContentLoaded", () => start().catch(showFailure));
