// The Label tab: the new photographs that would teach most, and the unknown ones in groups.
import { button, poll } from "./actions.js";
import { count, el, fill, listOf, note, percent, photo, progress, strip } from "./dom.js";
import { Worklist } from "./worklist.js";

const list = new Worklist(() => "api/label", draw);
const unticked = new Set(JSON.parse(sessionStorage.getItem("unticked") ?? "[]")); // keys. It outlives each drawing

export const loadLabel = () => list.load();
export const lookForNewPhotographs = () => list.load(undefined, true);

function question(item) {
  if (!item) {
    return [
      el("h2", {}, "No familiar photographs are left to label"),
      note(`Photographs that you add to ${list.data.folder} appear here.`),
      el("div.actions", {}, list.moveButtons()),
    ];
  }
  const photographs = () => [item];
  const guesses = item.top.map((guess, rank) => {
    const words = `${guess.label} ${percent(guess.score)}`;
    const choose = list.decideButton(`${rank + 1}`, words, { action: "label", photographs, label: guess.label });
    return el("div.choice", {}, choose, strip(guess.typical));
  });
  const another = { action: "label", photographs, question: () => `The class of ${item.name}` };
  const actions = el(
    "div.actions",
    {},
    list.decideButton("r", "Another class…", another),
    list.decideButton("x", "Leave out", { action: "exclude", photographs, label: "" }),
    list.moveButtons(),
  );
  const caption = note(`${item.name}. Of the ${list.data.waiting} that wait, those that would teach most come first.`);
  return [
    el("h2", {}, "Which class is this?"),
    el("div.pair", {}, el("div", {}, photo(item, 1000, ".large"), caption), el("div", {}, guesses, actions)),
  ];
}

function passedOver({ known, unreadable }) {
  return [
    known > 0 && note(`${count(known, "photograph")} here ${known === 1 ? "is" : "are"} known to the model already.`),
    unreadable.length > 0 && listOf(`${count(unreadable.length, "file")} cannot be read`, unreadable),
  ];
}

function setTicked(key, isTicked) {
  if (isTicked) {
    unticked.delete(key);
  } else {
    unticked.add(key);
  }
  sessionStorage.setItem("unticked", JSON.stringify([...unticked]));
}

function groupView({ size, photographs: members }, index, isFirstWithTicks) {
  const boxes = members.map(({ key, name }) => {
    const onchange = (event) => setTicked(key, event.target.checked);
    return el("input", { type: "checkbox", checked: !unticked.has(key), ariaLabel: name, onchange });
  });
  const photographs = () => members.filter(({ key }) => !unticked.has(key));
  const toggleAll = () => {
    const noneIsTicked = photographs().length === 0;
    members.forEach(({ key }, i) => {
      boxes[i].checked = noneIsTicked;
      setTicked(key, noneIsTicked);
    });
  };
  const question = (chosen) => `The class of ${count(chosen.length, "photograph")}`;
  const naming = { action: "label", photographs, question };
  const actions = el(
    "div.actions",
    {},
    list.decideButton(isFirstWithTicks ? "g" : null, "Name the ticked ones…", naming, ".main"),
    list.decideButton(null, "Leave them out", { action: "exclude", photographs, label: "" }),
    members.length > 1 && button(null, "Tick or untick all", toggleAll),
  );
  const pictures = members.map((offered, i) => el("label", {}, boxes[i], photo(offered)));
  return el(
    "article",
    {},
    el("h3", {}, `Group ${index + 1}: ${count(size, "photograph")}`),
    size > members.length && note(`These are the first ${members.length}. The rest follow when you have decided.`),
    actions,
    el("div.strip.many", {}, pictures),
  );
}

function strangersView({ groups, group_count: total, strangers }) {
  if (groups.length === 0) return [];
  const advice = note(
    "They are unlike every class, and come in groups that look alike. Untick any that do not belong.",
    total > groups.length && ` These are the largest ${groups.length} of ${total} groups. The rest follow.`,
  );
  const first = groups.findIndex((group) => group.photographs.some(({ key }) => !unticked.has(key)));
  const views = groups.map((group, index) => groupView(group, index, index === first));
  return [el("article", {}, el("h2", {}, count(strangers, "unknown photograph")), advice), ...views];
}

function draw() {
  const { job } = list.data; // present while the model is still looking at the photographs
  if (job?.error) {
    fill("label", el("p.error", { role: "alert" }, job.error));
  } else if (job) {
    fill("label", progress(job));
    poll("label", loadLabel, 700);
  } else {
    fill("label", question(list.current()), passedOver(list.data), strangersView(list.data));
  }
}
