// Talks to the server, and holds what it last said of itself.
import { el, find, spaced } from "./dom.js";

export const PULSE = 1500; // milliseconds between asking whether the server is there
const NO_ANSWER = "The server does not answer. The page goes on by itself when it is back.";
const watchers = [];
export let state = {};

function requestOptions(body) {
  if (body === undefined) return {};
  if (body instanceof FormData) return { method: "POST", body };
  return { method: "POST", body: JSON.stringify(body), headers: { "content-type": "application/json" } };
}

/** A GET, or a POST if there is a body. It throws the server's message, with its whole answer as `content`. */
export async function ask(path, body) {
  const away = () => Object.assign(new Error(NO_ANSWER), { isAway: true });
  const response = await fetch(path, requestOptions(body)).catch(() => null);
  if (!response || [502, 503, 504].includes(response.status)) throw away(); // from a proxy, or a server that stops
  const content = await response.json().catch(() => null);
  if (response.ok && !content) throw away();
  if (response.ok) return content;
  const words = content?.error ?? `The server failed (${response.status}). Its terminal has the details.`;
  throw Object.assign(new Error(words), { content, isRefusal: Boolean(content) && response.status < 500 });
}

/** For a request that changes nothing: while the server is away, it calls `onWait`, and asks again when it is back. */
export async function askPatiently(path, body, onWait = () => {}) {
  const isUp = () => ask("api/pulse").then(Boolean, (error) => !error.isAway);
  for (let failuresWhileUp = 0; failuresWhileUp < 2; ) {
    try {
      return await ask(path, body);
    } catch (error) {
      if (!error.isAway) throw error;
    }
    failuresWhileUp += 1;
    while (!(await isUp())) {
      failuresWhileUp = 0;
      onWait();
      await new Promise((resolve) => setTimeout(resolve, PULSE));
    }
  }
  throw new Error("It could not be sent. It may be too large, or no longer on the disk.");
}

/** Calls `draw` whenever what `shown` picks from the state has changed, and so not under the user's hands. */
export function onState(draw, shown) {
  watchers.push({ draw, shown, last: undefined });
}

export async function refreshState(fresh) {
  state = fresh ?? (await ask("api/state"));
  const model = state.model.split(/[\\/]/).slice(-2).join("/");
  find("#model").textContent = state.created ? `${model}, ${state.created.slice(0, 10)}` : model;
  find("#classes").replaceChildren(...state.classes.map((name) => el("option", { value: spaced(name) })));
  for (const watcher of watchers) {
    const now = JSON.stringify(watcher.shown());
    if (now !== watcher.last) watcher.draw();
    watcher.last = now;
  }
}
