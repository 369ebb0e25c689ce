// The Review tab: the likely wrong labels, worst first.
import { button } from "./actions.js";
import { count, el, fill, note, photo, spaced, strip } from "./dom.js";
import { Worklist } from "./worklist.js";

let showsHeldOut = false; // the test and val photographs, and not the training ones
const list = new Worklist("api/review", () => ({ held_out: showsHeldOut }), draw);

export const loadReview = () => list.load();

function actions(item) {
  const photographs = () => [item];
  const accept = { action: "label", photographs, label: item.suggested };
  const isAdvised = item.is_likely && !showsHeldOut;
  return el(
    "div.actions",
    {},
    list.decideButton("a", `Change to ${spaced(item.suggested)}`, accept, isAdvised ? ".main" : ""),
    list.decideButton("k", `Keep ${spaced(item.label)}`, { action: "keep", photographs, label: item.label }),
    list.decideButton("r", "Another class…", { action: "label", photographs }),
    list.decideButton("x", "Leave out", { action: "exclude", photographs, label: "" }),
    list.moveButtons(),
  );
}

function switchLists() {
  showsHeldOut = !showsHeldOut;
  list.rewind();
  return list.load();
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
  if (photographs.length === 0) return [note(`There is no other photograph of ${spaced(name)} to compare it with.`)];
  return [el(`h3.${side}`, {}, `Typical ${spaced(name)}`), strip(photographs)];
}

function doubtInWords(item) {
  const { likely } = list.data;
  const others = likely > 1 && ` So ${likely === 2 ? "is" : "are"} ${likely - 1} more.`;
  if (item.is_likely) return note("This label is likely to be wrong.", others);
  return note(
    likely === 0 && "No likely wrong label is left here. ",
    "This is a slight doubt, and most of those are just hard photographs with the right label.",
  );
}

function draw() {
  const item = list.current;
  if (!item) {
    const heading = `No doubted labels are left among the ${showsHeldOut ? "test" : "training"} photographs`;
    const next = el("p", {}, el("a", { href: "#update" }, "Update the model"), " to learn from your decisions.");
    fill("review", el("h2", {}, heading), next, el("div.actions", {}, list.moveButtons()), footer());
    return;
  }
  const place = `${list.data.start + 1} of ${list.data.waiting}`;
  const caption = note(
    `${item.name}. It is ${place}, the worst first.`,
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
    el("span.for", {}, spaced(item.label)),
    ", but looks like ",
    el("span.against", {}, spaced(item.suggested)),
  );
  const pair = el("div.pair", {}, el("div", {}, photo(item, 1000, ".large"), caption), choices);
  fill("review", heldOutWarning(), heading, doubtInWords(item), pair, footer());
}
