// The History tab: every decision that stands, the newest first, from whichever window or run of the server.
import { andThen, button, inTurn } from "./actions.js";
import { decide, fate, inWords, newId, undo } from "./decisions.js";
import { el, fill, find, note, zoomable } from "./dom.js";
import { ask, refreshState, state } from "./server.js";

const search = find("#search");
let start = 0;

export async function loadHistory() {
  const history = await ask(`api/history?${new URLSearchParams({ start, search: search.value })}`);
  start = history.start;
  draw(history);
}

function turnTo(place) {
  start = place;
  return loadHistory();
}

const change = (work) => andThen(work, () => refreshState().then(loadHistory));

/** For some or all of an action's photographs. */
function buttonsFor(action, photographs, classes = "") {
  const id = newId();
  const inForce = photographs.filter(({ key, decision }) => key && decision === action.id);
  const paths = photographs.map(({ path }) => path);
  const all = photographs.length > 1 ? " all" : "";
  const buttons = [
    inForce.length > 0 && button(null, `Change${all}…`, () => change(() => decide(id, "label", inForce)), classes),
    button(null, `Undo${all}`, () => change(() => undo(action.id, paths)), classes),
  ].filter(Boolean);
  for (const each of buttons) each.ariaLabel = `${each.textContent}: ${inWords({ ...action, photographs })}`;
  return el("div.actions", {}, buttons);
}

function photographView(action, photograph) {
  const isOfAGroup = action.photographs.length > 1;
  const isReplaced = photograph.decision !== action.id;
  const caption = photograph.has_lapsed
    ? el("span.error", {}, "Lapsed: the file was moved, changed or deleted")
    : isReplaced && `Decided again later: now ${fate(photograph)}`;
  const picture = photograph.key ? zoomable(photograph) : note(photograph.name);
  const buttons = isOfAGroup && buttonsFor(action, [photograph], ".small");
  return el("figure", {}, picture, el("figcaption", {}, caption), buttons);
}

function actionView(action) {
  const when = note(action.time.slice(0, 16).replace("T", " at "));
  const words = el("div", {}, el("p", {}, inWords(action)), when, buttonsFor(action, action.photographs));
  const photographs = action.photographs.map((photograph) => photographView(action, photograph));
  return el("article.decision", {}, words, el("div.strip.gallery", {}, photographs));
}

function draw({ actions, page, total }) {
  const isSearching = search.value.trim() !== "";
  search.hidden = total === 0 && !isSearching;
  if (total === 0) return fill("history", el("h2", {}, isSearching ? "No decision matches" : "No decision is in force"));
  const pages = el(
    "div.actions",
    {},
    start > 0 && button("ArrowLeft", "Newer", () => turnTo(start - page)),
    start + page < total && button("ArrowRight", "Older", () => turnTo(start + page)),
  );
  const which = isSearching ? "Decisions that match" : "Your decisions";
  const heading = el("h2", {}, `${which}, ${start + 1} to ${start + actions.length} of ${total}`);
  fill("history", heading, note(`They are kept in ${state.decisions_file}`), actions.map(actionView), pages);
}

search.oninput = () => inTurn(() => turnTo(0));
