// Buttons and their keys. One action runs at a time, so that keys pressed in a hurry each act on what is then shown.
import { el, find, tell } from "./dom.js";

const KEY_NAMES = { ArrowRight: "→", ArrowLeft: "←" };
let queue = Promise.resolve();

/** That the server is away never replaces another error, which may tell of a decision that was not saved. */
function report(error) {
  if (!(error.isAway && find("#error").textContent)) tell(error.message, true);
}

export function inTurn(work) {
  queue = queue.then(work).catch(report);
  return queue;
}

export function currentTab() {
  const name = location.hash.slice(1);
  return ["review", "label", "history", "update"].includes(name) ? name : "try";
}

/** Whether `work` succeeds or not, `redraw` then shows what is so. If both fail, the error is that of `work`. */
export async function andThen(work, redraw) {
  const result = await work().catch(async (error) => {
    await redraw().catch(() => {});
    throw error;
  });
  await redraw(result);
}

/** Runs `work` a little later, unless the user has left the tab by then. */
export function poll(tab, work, milliseconds) {
  setTimeout(() => currentTab() === tab && inTurn(work), milliseconds);
}

/** `key` may be null for a button without one. Only the arrows take both clicks of a double one. */
export function button(key, words, work, classes = "") {
  const hint = key && el("kbd", {}, KEY_NAMES[key] ?? key.toUpperCase());
  const node = el(`button${classes}`, { onclick: () => inTurn(work), work }, hint, words);
  if (key in KEY_NAMES) node.dataset.repeats = "";
  if (key) node.dataset.key = key;
  return node;
}

function buttonWithKey(key) {
  const buttons = document.querySelectorAll("section:not([hidden]) [data-key]");
  return [...buttons].find((node) => node.dataset.key === key);
}

addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault(); // held down
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || find("dialog[open]")) return;
  if (event.target.matches("textarea, input:not([type=checkbox])")) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (!buttonWithKey(key)) return;
  event.preventDefault();
  inTurn(() => buttonWithKey(key)?.work()); // looked up again, since the tab may be redrawn before its turn
});
