// The Review tab: the likely wrong labels, worst first.
import { button } from "./actions.js";
import { count, el, fill, note, photo, strip } from "./dom.js";
import { Worklist } from "./worklist.js";

let showsHeldOut = false; // the test and val photographs, and not the training ones
const list = new Worklist((start) => `api/review?held_out=${showsHeldOut}&start=${start}`, draw);

export const loadReview = () => list.load();

function actions(item) {
  const photographs = () => [item];
  const question = () => `The class of ${item.name}`;
  const accept = { action: "label", photographs, label: item.suggested };
  return el(
    "div.actions",
    {},
    list.decideButton("a", `Accept ${item.suggested}`, accept, showsHeldOut ? "" : ".main"),
    list.decideButton("k", `Keep ${item.label}`, { action: "keep", photographs, label: item.label }),
    list.decideButton("r", "Relabel…", { action: "label", photographs, question }),
    list.decideButton("x", "Exclude", { action: "exclude", photographs, label: "" }),
    list.moveButtons(),
  );
}

function switchLists() {
  showsHeldOut = !showsHeldOut;
  list.start = 0;
  list.position = 0;
  return list.load(null);
}

function heldOutWarning() {
  if (!showsHeldOut) return null;
  return el(
    "p.warning",
    {},
    "These are test photographs, whose labels the score is measured against. Change one only if you know it is " +
      "wrong. Following the model here flatters it: the score rises, and the model gets no better.",
  );
}

function footer() {
  const { held_out: heldOut, in_training: inTraining, gone } = list.data;
  const words = showsHeldOut
    ? `Back to the training photographs (${inTraining})`
    : `Review the test photographs, which are kept apart (${heldOut})`;
  return [
    (showsHeldOut || heldOut > 0) && el("div.actions", {}, button(null, words, switchLists)),
    gone > 0 && note(`${count(gone, "doubted photograph")} can no longer be found in the data.`),
  ];
}

function typical(side, name, photographs) {
  if (photographs.length === 0) return [note(`There is no other photograph of ${name} to compare it with.`)];
  return [el(`h3.${side}`, {}, `Typical ${name}`), strip(photographs)];
}

function doubtInWords(suspicion) {
  if (suspicion > 3) return "The model doubts this label strongly";
  return suspicion > 1 ? "The model doubts this label" : "The model doubts this label slightly";
}

function draw() {
  const item = list.current();
  if (!item) {
    const heading = `No likely wrong labels are left among the ${showsHeldOut ? "test" : "training"} photographs`;
    const next = el("p", {}, el("a", { href: "#update" }, "Update the model"), " to learn from your decisions.");
    fill("review", el("h2", {}, heading), next, el("div.actions", {}, list.moveButtons()), footer());
    return;
  }
  const place = `${list.start + list.position + 1} of ${list.data.waiting}`;
  const caption = note(
    `${item.name}. ${doubtInWords(item.suspicion)}. It is ${place}, the worst first.`,
    item.decision && " You gave this label yourself.",
  );
  const choices = el(
    "div",
    {},
    actions(item),
    typical("for", item.label, item.typical[0]),
    typical("against", item.suggested, item.typical[1]),
  );
  const heading = el(
    "h2",
    {},
    "Labelled ",
    el("span.for", {}, item.label),
    ", but looks like ",
    el("span.against", {}, item.suggested),
  );
  const pair = el("div.pair", {}, el("div", {}, photo(item, 1000, ".large"), caption), choices);
  fill("review", heldOutWarning(), heading, pair, footer());
}
