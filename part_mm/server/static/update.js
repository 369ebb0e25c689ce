// The Update tab: fit again with the decisions, then keep or discard the new model.
import { button, poll } from "./actions.js";
import { count, el, fill, note, progress, strip, tell } from "./dom.js";
import { ask, refreshState, state } from "./server.js";

export async function loadUpdate() {
  await refreshState();
  draw();
}

async function post(path, confirmation) {
  await refreshState(await ask(path, {}));
  tell(confirmation);
  draw();
}

function startView(error) {
  const decisions = count(state.decisions, "decision");
  return [
    el("h2", {}, "Update the model"),
    error && el("p.error", {}, error),
    el(
      "p",
      {},
      `It fits again on the photographs as they are now, with your ${decisions}. The present model stays on the disk.`,
    ),
    el(
      "div.actions",
      {},
      button("f", "Fit again", () => post("api/update", ""), ".main"),
    ),
    note(`Decisions are kept in ${state.decisions_file}`),
  ];
}

function comparison(changes) {
  if (!changes.compared) return [el("h2", {}, "There is nothing to compare them on")];
  const splits = { test: "from the test split", val: "from the val split" };
  const where = splits[changes.compared_on] ?? `by ${changes.compared_on}`;
  return [
    el("h2", {}, `Top-1: ${changes.top1_before.toFixed(1)} before, ${changes.top1_after.toFixed(1)} now`),
    note(`On ${count(changes.compared, "photograph")} that neither had learned from, ${where}.`),
  ];
}

function whatChanged(changes) {
  return el(
    "p",
    {},
    `${count(changes.added, "photograph")} added, ${changes.removed} removed, ${changes.relabelled} relabelled.`,
    changes.classes_added.length > 0 && ` New classes: ${changes.classes_added.join(", ")}.`,
    changes.classes_removed.length > 0 && ` Classes gone: ${changes.classes_removed.join(", ")}.`,
  );
}

function turned(title, photos) {
  return photos.count > 0 ? [el("h3", {}, `${title}: ${photos.count}`), strip(photos.some, ".many")] : [];
}

function resultView({ changes, notes, checkpoint }) {
  const keep = () => post("api/update/keep", `Now serving ${checkpoint}. Start from it next time.`);
  const discard = () => post("api/update/discard", "Discarded. Your decisions stay.");
  return [
    ...comparison(changes),
    whatChanged(changes),
    ...notes.map((words) => note(words)),
    el("div.actions", {}, button("k", "Keep the new model", keep, ".main"), button("d", "Discard it", discard)),
    ...turned("Turned right", changes.turned_right),
    ...turned("Turned wrong", changes.turned_wrong),
  ];
}

function draw() {
  const job = state.update;
  if (job?.running) {
    fill("update", el("h2", {}, "Fitting again"), progress(job), note("You can go on in the other tabs meanwhile."));
    poll("update", loadUpdate, 500);
  } else {
    fill("update", job?.result ? resultView(job.result) : startView(job?.error));
  }
}
