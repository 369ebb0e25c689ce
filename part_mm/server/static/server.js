// Talks to the server, and holds what it last said of itself.
import { el, find } from "./dom.js";

export let state = {};

function requestOptions(body) {
  if (body === undefined) return {};
  if (body instanceof FormData) return { method: "POST", body };
  return { method: "POST", body: JSON.stringify(body), headers: { "content-type": "application/json" } };
}

/** A GET, or a POST if there is a body. It throws the server's message. */
export async function ask(path, body) {
  const response = await fetch(path, requestOptions(body)).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  const notJson = { error: `The server failed (${response.status}). Its terminal has the details.` };
  const content = await response.json().catch(() => notJson);
  if (!response.ok) throw new Error(content.error);
  return content;
}

export async function refreshState(fresh) {
  state = fresh ?? (await ask("api/state"));
  const model = state.model.split(/[\\/]/).slice(-2).join("/");
  find("#model").textContent = state.created ? `${model}, ${state.created.slice(0, 10)}` : model;
  find("#classes").replaceChildren(...state.classes.map((name) => el("option", { value: name })));
}
