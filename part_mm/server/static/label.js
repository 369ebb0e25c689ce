// The Label tab: the new photographs that would teach most, and the unknown ones in groups.
import { button, poll } from "./actions.js";
import { count, el, fill, note, percent, photo, progress, strip } from "./dom.js";
import { Worklist } from "./worklist.js";

const list = new Worklist("api/label", draw);

export const loadLabel = () => list.load();

function question(item) {
  if (!item)
    return [el("h2", {}, "No familiar photographs are left to label"), el("div.actions", {}, list.moveButtons())];
  const guesses = item.top.map((guess, rank) => {
    const words = `${guess.label} ${percent(guess.score)}`;
    const choose = button(`${rank + 1}`, words, () => list.decide("label", [item], guess.label));
    return el("div.choice", {}, choose, strip(guess.typical));
  });
  const actions = el(
    "div.actions",
    {},
    button("r", "Another class…", () => list.askAndLabel([item], `The class of ${item.name}`)),
    button("x", "Leave out", () => list.decide("exclude", [item], "")),
    list.moveButtons(),
  );
  const caption = note(`${item.name}. Of the ${list.data.waiting} that wait, those that would teach most come first.`);
  return [
    el("h2", {}, "Which class is this?"),
    el("div.pair", {}, el("div", {}, photo(item, 1000, ".large"), caption), el("div", {}, guesses, actions)),
  ];
}

function passedOver({ known, unreadable }) {
  const notes = [];
  if (known > 0) {
    notes.push(note(`${count(known, "photograph")} here ${known === 1 ? "is" : "are"} known to the model already.`));
  }
  if (unreadable.length > 0) {
    const summary = el("summary", {}, `${count(unreadable.length, "file")} cannot be read`);
    notes.push(el("details", {}, summary, ...unreadable.map((line) => note(line))));
  }
  return notes;
}

function groupView(group, index) {
  const boxes = group.map((offered) => el("input", { type: "checkbox", checked: true, ariaLabel: offered.name }));
  const ticked = () => group.filter((_, i) => boxes[i].checked);
  const name = () => list.askAndLabel(ticked(), `The class of ${count(ticked().length, "photograph")}`);
  const toggleAll = () => {
    const noneIsTicked = ticked().length === 0;
    for (const box of boxes) box.checked = noneIsTicked;
  };
  const actions = el(
    "div.actions",
    {},
    button(index === 0 ? "g" : null, "Name the ticked ones…", name, ".main"),
    button(null, "Leave them out", () => list.decide("exclude", ticked(), "")),
    group.length > 1 && button(null, "Tick or untick all", toggleAll),
  );
  const photos = group.map((offered, i) => el("label", {}, boxes[i], photo(offered)));
  const heading = el("h3", {}, `Group ${index + 1}: ${count(group.length, "photograph")}`);
  return el("article", {}, heading, actions, el("div.strip.many", {}, photos));
}

function strangersView({ groups, strangers }) {
  if (groups.length === 0) return [];
  const advice = note(
    "They are unlike every class, and come in groups that look alike. Untick any that do not belong.",
  );
  return [el("article", {}, el("h2", {}, count(strangers, "unknown photograph")), advice), ...groups.map(groupView)];
}

function draw() {
  const { job } = list.data; // present while the model is still looking at the photographs
  if (job?.error) {
    fill("label", el("p.error", {}, job.error));
  } else if (job) {
    fill("label", progress(job));
    poll("label", loadLabel, 700);
  } else {
    fill("label", question(list.current()), passedOver(list.data), strangersView(list.data));
  }
}
