// The History tab: every decision that stands, the newest first, from whichever window or run of the server.
import { button } from "./actions.js";
import { inWords, undo } from "./decisions.js";
import { count, el, fill, note, strip } from "./dom.js";
import { ask, refreshState, state } from "./server.js";

let start = 0;

export async function loadHistory() {
  const history = await ask(`api/history?start=${start}`);
  start = history.start;
  draw(history);
}

async function takeBack(id) {
  try {
    await undo(id);
  } finally {
    await refreshState();
    await loadHistory();
  }
}

function actionView(action) {
  const words = el(
    "div",
    {},
    el("p", {}, inWords(action)),
    note(action.time.slice(0, 16).replace("T", " at ")),
    action.lapsed > 0 && el("p.error", {}, `It has lapsed for ${count(action.lapsed, "photograph")}.`),
  );
  const takingBack = button(null, "Undo", () => takeBack(action.id));
  takingBack.ariaLabel = `Undo: ${inWords(action)}`;
  return el("article.decision", {}, words, strip(action.photographs.filter(({ key }) => key)), takingBack);
}

function turnTo(place) {
  start = place;
  return loadHistory();
}

function draw({ actions, page, total }) {
  if (total === 0) return fill("history", el("h2", {}, "You have made no decision yet"));
  const pages = el(
    "div.actions",
    {},
    start > 0 && button("ArrowLeft", "Newer", () => turnTo(start - page)),
    start + page < total && button("ArrowRight", "Older", () => turnTo(start + page)),
  );
  const heading = el("h2", {}, `Your decisions, ${start + 1} to ${start + actions.length} of ${total}`);
  fill("history", heading, note(`They are kept in ${state.decisions_file}`), actions.map(actionView), pages);
}
