// Builds the page's elements. Names come from users: they reach it as text nodes and attributes, and never as HTML.

export const find = (selector) => document.querySelector(selector);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const exactPercent = (share) => `${+(100 * share).toFixed(4)}%`;
export const count = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;
export const spaced = (name) => name.replaceAll("_", " "); // A class's name, as it reads

/** A long name may break into lines after an underscore or a slash. */
function breakable(child) {
  if (typeof child !== "string") return child;
  return child.split(/(?<=[_/])/).flatMap((piece, i) => (i > 0 ? [document.createElement("wbr"), piece] : piece));
}

/** `tag` may carry classes, as in "p.note". Children that are false or missing are left out. */
export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const { style = {}, ...rest } = properties;
  const node = Object.assign(document.createElement(name), rest);
  Object.assign(node.style, style);
  node.classList.add(...classes);
  const shown = children.flat().filter((child) => child || child === 0);
  node.append(...shown.flatMap(breakable));
  return node;
}

export const note = (...words) => el("p.note", {}, ...words);

/** The server's words, which mark a command with backticks. */
export function message(words) {
  return words.split(/`([^`]+)`/).map((piece, i) => (i % 2 ? el("code", {}, piece) : piece));
}

/** A photograph that the server has offered, by its key. */
export function photo(offered, side = 240, classes = "") {
  return el(`img${classes}`, { src: `photo/${offered.key}?side=${side}`, alt: offered.name, title: offered.name });
}

/** A photograph that viewer.js enlarges. */
export function zoomable(offered) {
  const image = Object.assign(photo(offered), { loading: "lazy" });
  image.dataset.large = `photo/${offered.key}?side=1000`;
  return el("button.zoom", {}, image);
}

/** `caption` gives the words under each photograph, if there are any. */
export function strip(photos, classes = "", caption = null) {
  const figures = photos.map((each) => el("figure", {}, zoomable(each), caption && el("figcaption", {}, caption(each))));
  return el(`div.strip.gallery${classes}`, {}, figures);
}

export function progress(job) {
  if (!job.total) return [el("p", {}, `${job.stage}…`), el("progress")];
  return [
    el("p", {}, `${job.stage}: ${job.done} of ${job.total}`),
    el("progress", { max: job.total, value: job.done }),
  ];
}

const CONTROLS = "a, button, input, summary";
const purposeOf = (node) => node.dataset.key ?? node.ariaLabel ?? node.querySelector("img")?.alt ?? node.textContent;

export function focusOn(node) {
  if (!node.matches(CONTROLS)) node.tabIndex = -1;
  node.focus({ preventScroll: true });
}

/** The keyboard's focus goes to the same control among the new children, or else to what is now in its place. */
export function replace(parent, ...children) {
  const focused = document.activeElement;
  const place = [...parent.children].findIndex((child) => child.contains(focused));
  parent.replaceChildren(...children.flat().filter(Boolean));
  if (place < 0) return;
  const inItsPlace = parent.children[place] ?? parent.lastElementChild;
  const controls = [...(inItsPlace?.querySelectorAll(CONTROLS) ?? []), ...parent.querySelectorAll(CONTROLS)];
  const same = controls.find((node) => node.tagName === focused.tagName && purposeOf(node) === purposeOf(focused));
  focusOn(same ?? inItsPlace ?? parent);
}

/** Replaces a tab's content. */
export function fill(tab, ...children) {
  const section = find(`#${tab}-tab`);
  replace(section.querySelector(".content") ?? section, ...children);
}

/** A list that opens, under a line that gives its length. */
export function listOf(summary, lines, classes = "", ...more) {
  const items = lines.map((line) => el("li", {}, line));
  return el(`details${classes}`, {}, el("summary", {}, summary), ...more, el("ul", {}, items));
}

/** It stays at the top of the window, and a screen reader says it. */
export function tell(words, isError = false) {
  find("#message").textContent = isError ? "" : words;
  find("#error").replaceChildren(...(isError ? message(words) : []));
}
