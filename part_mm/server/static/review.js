// The Review tab: the likely wrong labels, worst first.
import { button } from "./actions.js";
import { el, fill, note, photo, strip } from "./dom.js";
import { Worklist } from "./worklist.js";

const list = new Worklist("api/review", draw);

export const loadReview = () => list.load();

function actions(item) {
  return el(
    "div.actions",
    {},
    button("a", `Accept ${item.suggested}`, () => list.decide("label", [item], item.suggested), ".main"),
    button("k", `Keep ${item.label}`, () => list.decide("keep", [item], item.label)),
    button("r", "Relabel…", () => list.askAndLabel([item], `The class of ${item.name}`)),
    button("x", "Exclude", () => list.decide("exclude", [item], "")),
    list.moveButtons(),
  );
}

function draw() {
  const item = list.current();
  if (!item) {
    const next = el("p", {}, el("a", { href: "#update" }, "Update the model"), " to learn from your decisions.");
    fill("review", el("h2", {}, "No likely wrong labels are left"), next, el("div.actions", {}, list.moveButtons()));
    return;
  }
  const place = `${list.position + 1} of ${list.data.waiting}`;
  const caption = note(`${item.name}. Suspicion ${item.suspicion.toFixed(1)}; ${place}, worst first.`);
  const choices = el(
    "div",
    {},
    actions(item),
    el("h3.for", {}, `Typical ${item.label}`),
    strip(item.typical[0]),
    el("h3.against", {}, `Typical ${item.suggested}`),
    strip(item.typical[1]),
  );
  fill(
    "review",
    el(
      "h2",
      {},
      "Labelled ",
      el("span.for", {}, item.label),
      ", but looks like ",
      el("span.against", {}, item.suggested),
    ),
    el("div.pair", {}, el("div", {}, photo(item, 1000, ".large"), caption), choices),
  );
}
