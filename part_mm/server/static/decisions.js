// Makes decisions and takes them back. The server holds them; this window remembers only which ones it made.
import { currentTab } from "./actions.js";
import { choose, count, tell } from "./dom.js";
import { ask } from "./server.js";

/** A button gets its id when it is drawn, so the server counts it once however often it is sent. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(6));
  return `d${[...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

function madeHere() {
  return JSON.parse(sessionStorage.getItem("decisions") ?? "[]");
}

function remember(decisions) {
  sessionStorage.setItem("decisions", JSON.stringify(decisions));
}

/** `decision` is one action, as the server describes it. */
export function inWords({ action, label, size, photographs }) {
  const what = size === 1 ? photographs[0].name : count(size, "photograph");
  return { keep: `Kept ${what} as ${label}`, label: `Labelled ${what} as ${label}`, exclude: `Left out ${what}` }[
    action
  ];
}

/** Resolves to the request as the user now means it, or to null. */
function askAboutNewClass(request, { new_class: name, nearest }) {
  const asNew = [`Make the new class ${name}`, { ...request, is_new_class: true }];
  if (!nearest) return choose(`There is no class ${name} yet.`, [asNew]);
  return choose(`Did you mean ${nearest}?`, [[`Yes, ${nearest}`, { ...request, label: nearest }], asNew]);
}

async function send(request) {
  try {
    return await ask("api/decide", request);
  } catch (error) {
    if (!error.content?.new_class) throw error;
    const meant = await askAboutNewClass(request, error.content);
    return meant && ask("api/decide", meant);
  }
}

export async function decide(id, action, photographs, label) {
  const seen = Object.fromEntries(photographs.map(({ key, decision }) => [key, decision ?? null]));
  const saved = await send({ id, action, label, seen });
  if (!saved) return;
  remember([...madeHere().filter((made) => made.id !== id), { id, tab: currentTab() }]);
  tell(`${inWords(saved)}.`);
}

/** The id of the last decision that this window made in this tab. */
export function lastMadeHere() {
  return madeHere().findLast((made) => made.tab === currentTab())?.id;
}

/** Resolves to the action that was taken back. */
export async function undo(id) {
  const forget = () => remember(madeHere().filter((made) => made.id !== id));
  try {
    const undone = await ask("api/undo", { id });
    forget();
    tell(`Took back: ${inWords(undone)}.`);
    return undone;
  } catch (error) {
    if (error.message.includes("undone already")) forget();
    throw error;
  }
}
