// Makes decisions and takes them back. The server holds them; this window remembers only which ones it made.
import { currentTab } from "./actions.js";
import { count, spaced, tell } from "./dom.js";
import { askForClass } from "./naming.js";
import { ask } from "./server.js";

const NOT_SAVED = "That decision was not saved, since the server did not answer. Make it again when it is back.";
const UNCERTAIN = "No reply came, so that may or may not be saved. History shows which.";

/** A button gets its id when it is drawn, so the server counts it once however often it is sent. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(6));
  return `d${[...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

function madeHere() {
  return JSON.parse(sessionStorage.getItem("decisions") ?? "[]");
}

function forget(id) {
  sessionStorage.setItem("decisions", JSON.stringify(madeHere().filter((made) => made.id !== id)));
}

function remember(id) {
  forget(id);
  sessionStorage.setItem("decisions", JSON.stringify([...madeHere(), { id, tab: currentTab() }]));
}

/** The id of the last decision that this window made in this tab. */
export function lastMadeHere() {
  return madeHere().findLast((made) => made.tab === currentTab())?.id;
}

export function namesOf(photographs) {
  return photographs.length === 1 ? photographs[0].name : count(photographs.length, "photograph");
}

/** Of one action, as the server describes it. */
export function inWords({ action, label, photographs }) {
  const what = namesOf(photographs);
  if (action === "exclude") return `Left out ${what}`;
  return `${action === "keep" ? "Kept" : "Labelled"} ${what} as ${spaced(label)}`;
}

/** What the decisions that stand make of a photograph. */
export function fate({ key, label, decision }) {
  if (label !== null) return `labelled ${spaced(label)}`;
  if (decision) return "left out";
  return key ? "waiting for a class in Label" : "without a class";
}

/** Once a request is sent, only a refusal shows that it has changed nothing. So none goes to a server that is away. */
async function send(path, request, onSending = () => {}) {
  await ask("api/pulse").catch((error) => Promise.reject(error.isAway ? new Error(NOT_SAVED) : error));
  onSending();
  try {
    return await ask(path, request);
  } catch (error) {
    if (!error.isRefusal) throw new Error(UNCERTAIN);
    if (!request.paths) forget(request.id);
    throw error;
  }
}

/** Without a `label`, it asks for one. */
export async function decide(id, action, photographs, label) {
  const seen = Object.fromEntries(photographs.map(({ key, decision }) => [key, decision ?? null]));
  const question = `The class of ${namesOf(photographs)}`;
  const save = (name, isNewClass = false) => {
    const request = { id, action, seen, label: name, is_new_class: isNewClass };
    return send("api/decide", request, () => remember(id)); // before the reply, which may never come
  };
  const askIfNew = (error) => (error.content?.new_class ? askForClass(question, save, label) : Promise.reject(error));
  const saved = await (label === undefined ? askForClass(question, save) : save(label).catch(askIfNew));
  if (saved) tell(`${inWords(saved)}.`);
}

/** For all of an action's photographs, or those with `paths`. Resolves to what was taken back. */
export async function undo(id, paths) {
  const undone = await send("api/undo", { id, paths });
  if (!paths) forget(id);
  const fates = [...new Set(undone.photographs.map(fate))].join(" or ");
  tell(`Took back: ${inWords(undone)}. ${undone.photographs.length === 1 ? "It is" : "They are"} now ${fates}.`);
  return undone;
}
