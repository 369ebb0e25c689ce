// Talks to the server, and holds what it last said of itself.
import { el, find } from "./dom.js";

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
  const response = await fetch(path, requestOptions(body)).catch(() => {
    throw new Error(NO_ANSWER);
  });
  const isFromAProxy = [502, 503, 504].includes(response.status);
  const failure = isFromAProxy ? NO_ANSWER : `The server failed (${response.status}). Its terminal has the details.`;
  const content = await response.json().catch(() => ({ error: failure }));
  if (!response.ok) throw Object.assign(new Error(content.error), { content });
  return content;
}

/** Calls `draw` whenever what `shown` picks from the state has changed, and so not under the user's hands. */
export function onState(draw, shown) {
  watchers.push({ draw, shown, last: undefined });
}

export async function refreshState(fresh) {
  state = fresh ?? (await ask("api/state"));
  const model = state.model.split(/[\\/]/).slice(-2).join("/");
  find("#model").textContent = state.created ? `${model}, ${state.created.slice(0, 10)}` : model;
  find("#classes").replaceChildren(...state.classes.map((name) => el("option", { value: name })));
  for (const watcher of watchers) {
    const now = JSON.stringify(watcher.shown());
    if (now !== watcher.last) watcher.draw();
    watcher.last = now;
  }
}
