// The Try tab: an answer and an explanation for each photograph that is dropped, pasted or chosen.
import { answerView, explanationView } from "./answer.js";
import { count, el, find, message, note, replace, tell } from "./dom.js";
import { optionsInForce } from "./options.js";
import { askPatiently, onState, state } from "./server.js";

const MOST_AT_ONCE = 200;
const EXPLAINED_UNASKED = 10; // An explanation takes many times as long as an answer.
const explained = new Map(); // the server's explanation, by the element that shows it
let explaining = Promise.resolve();

function formFor(file, box) {
  const form = new FormData();
  form.append("file", file);
  if (box) form.append("boxes", JSON.stringify([box]));
  return form;
}

function drawExplanation(why, place) {
  replace(place, explanationView(why));
}

function explainInTurn({ name, form, place }, progress = "") {
  const say = (words) => replace(place, note(words));
  say("Waiting to work out why…");
  explaining = explaining.then(async () => {
    say(`Working out why${progress}…`);
    try {
      explained.set(place, await askPatiently("explain", form, () => say("Waiting for the server, to work out why…")));
      drawExplanation(explained.get(place), place);
    } catch (error) {
      replace(place, el("p.error", { role: "alert" }, message(`${name}: ${error.message}`)));
    }
  });
}

/** Fills a card. Resolves to what its explanation needs, or to null if there is nothing to explain. */
async function answer(file, card, box) {
  const name = box ? `A box in ${file.name}` : file.name;
  const options = await optionsInForce(() => {
    card.replaceChildren(note(`${name} is answered as soon as the options are put right.`));
    tell("Put the options right first.", true);
  });
  const asked = formFor(file, box);
  if (options.checklist) asked.append("only", options.checklist.join("\n"));
  if (options.precision) asked.append("precision", options.precision);
  const onWait = () => card.replaceChildren(note(`${name} is answered as soon as the server is back.`));
  const records = await askPatiently("predict?pictures=true", asked, onWait);
  const record = box ? records[0] : records;
  const place = el("div.why");
  card.replaceChildren(answerView(record, name, options, box ? null : (drawn) => tryFiles([file], drawn)), place);
  const [label, versus] = [record.excluded_label, ...record.top.map((each) => each.label)].filter(Boolean);
  if (record.doubt === "unknown" || !versus) return null;
  const form = formFor(file, box);
  form.append("label", label);
  form.append("versus", versus);
  return { name, form, place };
}

function totalOf(cards) {
  const having = (selector) => cards.filter((card) => card.querySelector(selector)).length;
  const answered = `Answered ${count(having("h2"), "photograph")}`;
  if (!having(".badge")) return `${answered}.`;
  return `${answered}: ${having(".badge:not(.accepted)")} to check, and ${having(".accepted")} accepted.`;
}

async function tryFiles(files, box = null) {
  if (files.length > MOST_AT_ONCE) {
    return tell(`That is ${files.length} files, and the page takes ${MOST_AT_ONCE}. Use part-mm predict.`, true);
  }
  const cards = files.map((file) => el("article", {}, note(`${file.name}…`)));
  const total = el("p.batch");
  find("#answers").prepend(...(files.length > 1 ? [total] : []), ...cards);
  const tasks = [];
  const failures = [];
  for (const [index, file] of files.entries()) {
    tell(files.length > 1 ? `Answering ${index + 1} of ${files.length}…` : "");
    try {
      tasks.push(await answer(file, cards[index], box));
    } catch (error) {
      failures.push(error.message.includes(file.name) ? error.message : `${file.name}: ${error.message}`);
      cards[index].replaceChildren(el("p.error", {}, message(failures.at(-1))));
    }
    total.textContent = totalOf(cards);
    if (index === 0) cards[0].scrollIntoView({ block: "nearest" });
  }

  if (failures.length > 0) {
    tell(files.length > 1 ? `${failures.length} of ${files.length} failed. ${failures[0]}` : failures[0], true);
  } else if (files.length > 1) {
    tell(total.textContent);
  } else {
    tell(`${files[0].name}: ${cards[0].querySelector("h2").textContent}`);
  }
  explainSome(tasks.filter(Boolean));
}

function explainSome(tasks) {
  const unasked = tasks.slice(0, EXPLAINED_UNASKED);
  unasked.forEach((task, i) => explainInTurn(task, unasked.length > 1 ? `, ${i + 1} of ${unasked.length}` : ""));
  for (const task of tasks.slice(EXPLAINED_UNASKED)) {
    task.place.replaceChildren(el("button", { onclick: () => explainInTurn(task) }, "Why?"));
  }
}

/** The files under a dropped entry, at any depth, less the hidden ones. */
async function filesUnder(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const reader = entry.createReader();
  const children = [];
  for (;;) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) break;
    children.push(...batch.filter(({ name }) => !name.startsWith(".")));
  }
  children.sort((a, b) => a.name.localeCompare(b.name));
  return (await Promise.all(children.map(filesUnder))).flat();
}

async function receive(event, transfer) {
  if (transfer.files.length === 0) return;
  event.preventDefault();
  // The browser takes these away at the first `await`.
  const dropped = [...transfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  location.hash = "try";
  try {
    const lists = dropped.map(({ entry, file }) => (entry?.isDirectory ? filesUnder(entry) : [file]));
    const files = (await Promise.all(lists)).flat();
    if (files.length === 0) return tell(`There are no files in ${dropped[0].file.name}.`, true);
    await tryFiles(files);
  } catch (error) {
    tell(`Cannot open ${dropped[0].file.name}: ${error.message}`, true);
  }
}

onState(
  () => explained.forEach(drawExplanation),
  () => state.part_names,
);
find("#files").onchange = (event) => {
  if (event.target.files.length > 0) tryFiles([...event.target.files]);
  event.target.value = "";
};
addEventListener("paste", (event) => {
  // A spreadsheet copies its cells as text, and also as a picture.
  const isTextForAField = event.target.matches("textarea, input:not([type=file])") && event.clipboardData.getData("text");
  if (!isTextForAField) receive(event, event.clipboardData);
});
// Without `dragenter`, the browser refuses a drop that comes just as the pointer reaches another element.
for (const kind of ["dragenter", "dragover"]) {
  addEventListener(kind, (event) => {
    event.preventDefault();
    document.body.className = "dragging";
  });
}
addEventListener("dragleave", () => {
  document.body.className = "";
});
addEventListener("drop", (event) => {
  document.body.className = "";
  receive(event, event.dataTransfer);
});
