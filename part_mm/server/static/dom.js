// Builds the page's elements. Names come from users: they reach it as text nodes and attributes, and never as HTML.

export const find = (selector) => document.querySelector(selector);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;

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

/** A photograph that the server has offered, by its key. */
export function photo(offered, side = 240, classes = "") {
  return el(`img${classes}`, { src: `photo/${offered.key}?side=${side}`, alt: offered.name, title: offered.name });
}

export function strip(photos, classes = "") {
  const images = photos.map((offered) => photo(offered));
  return el(`div.strip${classes}`, {}, images);
}

export function progress(job) {
  if (!job.total) return [el("p", {}, `${job.stage}…`), el("progress")];
  return [
    el("p", {}, `${job.stage}: ${job.done} of ${job.total}`),
    el("progress", { max: job.total, value: job.done }),
  ];
}

/** Replaces a tab's content, and keeps the keyboard's focus in it. */
export function fill(tab, ...children) {
  const section = find(`#${tab}-tab`);
  const hadFocus = section.contains(document.activeElement);
  section.replaceChildren(...children.flat().filter(Boolean));
  if (hadFocus) section.focus({ preventScroll: true });
}

/** A list that opens, under a line that gives its length. */
export function listOf(summary, lines, classes = "", ...more) {
  const items = lines.map((line) => el("li", {}, line));
  return el(`details${classes}`, {}, el("summary", {}, summary), ...more, el("ul", {}, items));
}

/** It stays at the top of the window, and a screen reader says it. */
export function tell(words, isError = false) {
  find("#message").textContent = isError ? "" : words;
  find("#error").textContent = isError ? words : "";
}

/** Resolves to the value of the [words, value] that the user picks, or to null if they cancel. */
export function choose(question, choices) {
  const dialog = find("#choosing");
  find("#question").textContent = question;
  return new Promise((resolve) => {
    const buttons = [...choices, ["Cancel", null]].map(([words, value], place) => {
      const onclick = () => {
        resolve(value);
        dialog.close();
      };
      return el(place === 0 ? "button.main" : "button", { onclick }, words);
    });
    find("#choosing .actions").replaceChildren(...buttons);
    dialog.oncancel = () => resolve(null);
    dialog.showModal();
  });
}

/** Resolves to the class that the user types, or to null if they cancel. */
export function askForName(question) {
  const dialog = find("#naming");
  const input = find("#naming input");
  find("#naming span").textContent = question;
  input.value = "";
  dialog.showModal();
  return new Promise((resolve) => {
    find("#naming form").onsubmit = (event) => {
      event.preventDefault();
      resolve(input.value);
      dialog.close();
    };
    find("#naming [type=button]").onclick = () => {
      resolve(null);
      dialog.close();
    };
    dialog.oncancel = () => resolve(null);
  });
}
