// Opens the tab that the address names, and keeps it in step with the server.
import { button, currentTab, inTurn } from "./actions.js";
import { count, el, fill, find, focusOn, listOf, note, replace, tell } from "./dom.js";
import { loadHistory } from "./history.js";
import { loadLabel, lookForNewPhotographs } from "./label.js";
import { drawPartNames } from "./parts.js";
import { loadReview } from "./review.js";
import { ask, onState, PULSE, refreshState, state } from "./server.js";
import "./try.js";
import { loadUpdate } from "./update.js";
import "./viewer.js";

const NEEDS_DATA = "Start the server with --data-root DIR to review labels.";
// `needs` is the field of the server's state that says whether the tab can work.
const TABS = {
  review: { load: loadReview, needs: "reviews", advice: NEEDS_DATA },
  label: { load: loadLabel, needs: "reviews", advice: "Start the server with --new DIR to label new photographs." },
  history: { load: loadHistory, needs: "reviews", advice: NEEDS_DATA },
  update: {
    load: loadUpdate,
    needs: "updates",
    advice: "To update it here, start the server with --data-root DIR and a model from part-mm fit.",
  },
};

async function load() {
  const name = currentTab();
  const tab = TABS[name];
  await refreshState();
  if (!tab) return; // The Try tab has nothing to load.
  if (state[tab.needs]) {
    await tab.load();
  } else {
    fill(name, note(tab.advice));
  }
}

const focusTheTab = () => focusOn(find(`#${currentTab()}-tab`));

/** A dialog gives the focus back to its opener, which may have been drawn anew meanwhile. */
function regainFocus({ target: dialog }) {
  if (document.activeElement === document.body || dialog.contains(document.activeElement)) focusTheTab();
}

function openTab() {
  const name = currentTab();
  const losesFocus = document.activeElement.closest(`section:not(#${name}-tab)`);
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.hash === `#${name}`;
    link.ariaCurrent = isCurrent ? "page" : null;
    find(`${link.hash}-tab`).hidden = !isCurrent;
  }
  if (name in TABS) fill(name, note("Loading…"));
  if (losesFocus) focusTheTab();
  tell("");
  inTurn(load);
}

async function serveTheNewer() {
  await refreshState(await ask("api/update/newer", {}));
  tell(`Now serving ${state.model}.`);
  await load();
}

function drawNotices() {
  const notices = [];
  if (state.newer_model) {
    const words = `You kept a newer model than this one: ${state.newer_model}. `;
    notices.push(el("p.warning", {}, words, button(null, "Serve it", serveTheNewer)));
  }
  if (state.lapsed?.length) {
    const summary = `${count(state.lapsed.length, "decision")} lapsed: the photographs were moved, changed or deleted`;
    const advice = note("A decision holds again when its photograph is back in its place.");
    notices.push(listOf(summary, state.lapsed, ".warning", advice));
  }
  replace(find("#notices"), notices);
}

/** Any other error stays, since it may tell of a decision that was not saved. */
function welcomeBack(whileAway) {
  if (["", whileAway].includes(find("#error").textContent)) tell("The server answers again.");
  for (const image of document.images) {
    if (image.complete && image.naturalWidth === 0 && image.src) image.setAttribute("src", image.src); // It loads anew.
  }
}

/** Notices a stop, a restart, and what another window or a spreadsheet has changed. */
async function feelThePulse() {
  const offline = find("#offline");
  try {
    const { revision } = await ask("api/pulse");
    if (offline.textContent) welcomeBack(offline.textContent);
    const hasChanged = offline.textContent || revision !== state.revision;
    offline.textContent = "";
    if (hasChanged) {
      await inTurn(load);
    } else if (currentTab() === "label" && state.reviews) {
      await inTurn(lookForNewPhotographs);
    }
  } catch (error) {
    if (offline.textContent !== error.message) offline.textContent = error.message;
  }
  setTimeout(feelThePulse, PULSE);
}

onState(drawNotices, () => [state.newer_model, state.lapsed]);
onState(drawPartNames, () => state.part_names);
addEventListener("hashchange", openTab);
addEventListener("close", regainFocus, { capture: true });
openTab();
setTimeout(feelThePulse, PULSE);
