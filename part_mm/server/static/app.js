// Opens the tab that the address names.
import { currentTab, inTurn } from "./actions.js";
import { fill, find, note, tell } from "./dom.js";
import { loadLabel } from "./label.js";
import { loadReview } from "./review.js";
import { refreshState, state } from "./server.js";
import "./try.js";
import { loadUpdate } from "./update.js";

// `needs` is the field of the server's state that says whether the tab can work.
const TABS = {
  review: { load: loadReview, needs: "reviews", advice: "Start the server with --data-root DIR to review labels." },
  label: { load: loadLabel, needs: "labels", advice: "Start the server with --new DIR to label new photographs." },
  update: {
    load: loadUpdate,
    needs: "updates",
    advice: "An update needs --data-root DIR, and a model from part-mm fit.",
  },
};

async function load(name) {
  await refreshState();
  const tab = TABS[name];
  if (!tab) return; // The Try tab has nothing to load.
  if (state[tab.needs]) {
    await tab.load();
  } else {
    fill(name, note(tab.advice));
  }
}

function openTab() {
  const name = currentTab();
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.hash === `#${name}`;
    link.ariaCurrent = isCurrent ? "page" : null;
    find(`${link.hash}-tab`).hidden = !isCurrent;
  }
  if (name in TABS) fill(name, note("Loading…"));
  tell("");
  inTurn(() => load(name));
}

addEventListener("hashchange", openTab);
openTab();
