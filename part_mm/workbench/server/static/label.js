// The Label tab: the new photographs that would teach most, and the unknown ones in groups.
import { button, poll } from "./actions.js";
import { count, el, fill, listOf, message, note, percent, photo, progress, spaced, strip, zoomable } from "./dom.js";
import { Worklist } from "./worklist.js";

const MORE_GROUPS = 20;
let mostGroups = MORE_GROUPS;
const list = new Worklist("api/label", () => ({ groups: mostGroups }), draw);
const unticked = new Set(JSON.parse(sessionStorage.getItem("unticked") ?? "[]")); // keys. It outlives each drawing

export const loadLabel = () => list.load();
export const lookForNewPhotographs = () => list.load({ onlyIfChanged: true });

function question(item) {
  const { folder, start, waiting, strangers } = list.data;
  if (!item) {
    return [
      el("h2", {}, strangers > 0 ? "Only unknown photographs are left to label" : "No photographs are left to label"),
      note(folder ? `Photographs that you add to ${folder} appear here.` : "To label more, start the server with --new DIR."),
      el("div.actions", {}, list.moveButtons()),
    ];
  }
  const photographs = () => [item];
  const guesses = item.top.map((guess, rank) => {
    const words = `${spaced(guess.label)} ${percent(guess.score)}`;
    const choose = list.decideButton(`${rank + 1}`, words, { action: "label", photographs, label: guess.label });
    return el("div.choice", {}, choose, strip(guess.typical));
  });
  const actions = el(
    "div.actions",
    {},
    list.decideButton("r", "Another class…", { action: "label", photographs }),
    list.decideButton("x", "Leave out", { action: "exclude", photographs, label: "" }),
    list.moveButtons(),
  );
  const caption = note(`${item.name}. It is ${start + 1} of ${waiting}, and those that would teach most come first.`);
  return [
    el("h2", {}, "Which class is this?", item.is_unusual && el("span.against", {}, " It may be none of them.")),
    el("div.pair", {}, el("div", {}, photo(item, 1000, ".large"), caption), el("div", {}, guesses, actions)),
  ];
}

function passedOver({ copies, unreadable }) {
  return [
    copies > 0 && note(`Not shown: ${count(copies, "duplicate")} of photographs that have a class already.`),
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
  const naming = { action: "label", photographs };
  const actions = el(
    "div.actions",
    {},
    list.decideButton(isFirstWithTicks ? "g" : null, "Name the ticked ones…", naming, ".main"),
    list.decideButton(null, "Leave them out", { action: "exclude", photographs, label: "" }),
    members.length > 1 && button(null, "Tick or untick all", toggleAll),
  );
  const pictures = members.map((offered, i) => el("figure", {}, el("label", {}, boxes[i]), zoomable(offered)));
  return el(
    "article",
    {},
    el("h3", {}, `Group ${index + 1}: ${count(size, "photograph")}`),
    size > members.length && note(`These are the first ${members.length}. The rest follow when you have decided.`),
    actions,
    el("div.strip.many.gallery", {}, pictures),
  );
}

function strangersView({ groups, group_count: total, strangers }) {
  if (groups.length === 0) return [];
  const advice = note(
    "They are unlike every class, and come in groups that look alike. Press one to enlarge it, and untick any that " +
      "do not belong.",
  );
  const showMore = () => {
    mostGroups += MORE_GROUPS;
    return list.load();
  };
  const rest = total - groups.length;
  const more = rest > 0 && el("div.actions", {}, button(null, `Show more of the other ${count(rest, "group")}`, showMore));
  const first = groups.findIndex((group) => group.photographs.some(({ key }) => !unticked.has(key)));
  const views = groups.map((group, index) => groupView(group, index, index === first));
  return [el("article", {}, el("h2", {}, count(strangers, "unknown photograph")), advice), ...views, more];
}

function draw() {
  const { job } = list.data; // present while the model is still looking at the photographs
  if (job?.error) {
    fill("label", el("p.error", { role: "alert" }, message(job.error)));
  } else if (job) {
    fill("label", progress(job));
    poll("label", loadLabel, 700);
  } else {
    fill("label", question(list.current), passedOver(list.data), strangersView(list.data));
  }
}
