// The Update tab: fit again with the decisions, then keep or discard the new model.
import { andThen, button, poll } from "./actions.js";
import { count, el, fill, listOf, message, note, progress, spaced, strip, tell } from "./dom.js";
import { ask, refreshState, state } from "./server.js";

const AT_A_TIME = 20;
const shown = { turned_right: AT_A_TIME, turned_wrong: AT_A_TIME };

export async function loadUpdate() {
  await refreshState();
  draw();
}

const post = (path, confirmation) => andThen(() => ask(path, {}).then(() => tell(confirmation)), loadUpdate);

function startView(error) {
  const inForce = state.lapsed.length > 0 ? " that have not lapsed" : "";
  const decisions = count(state.decisions, "decision");
  const waiting = state.not_learned;
  return [
    el("h2", {}, "Update the model"),
    error && el("p.error", { role: "alert" }, message(error)),
    el("p", {}, `It fits again on the photographs as they are now, with your ${decisions}${inForce}.`),
    waiting.length > 0
      ? listOf(`The present model has not learned ${count(waiting.length, "change")} yet`, waiting)
      : state.decisions > 0 && note("The present model has learned all of them already."),
    el(
      "div.actions",
      {},
      button("f", "Fit again", () => post("api/update", ""), ".main"),
    ),
    note(`The present model stays on the disk. Decisions are kept in ${state.decisions_file}`),
  ];
}

function comparison(changes) {
  if (!changes.compared) {
    const why = "No photograph has been answered by both models without their having learned from it.";
    return [el("h2", {}, "The new model is ready, but cannot be compared with the present one"), note(why)];
  }
  const splits = { test: "from the test split", val: "from the val split" };
  const where = splits[changes.compared_on] ?? "since each was left out of the learning in turn";
  const byEarlierLabels = changes.top1_after_by_earlier_labels;
  return [
    el("h2", {}, `Accuracy: ${changes.top1_before.toFixed(1)}% before, ${changes.top1_after.toFixed(1)}% now`),
    note(`On ${count(changes.compared, "photograph")} that neither had learned from, ${where}.`),
    byEarlierLabels !== null &&
      el("p", {}, `Both are by today's labels. By the earlier test labels, it is ${byEarlierLabels.toFixed(1)}% now.`),
  ];
}

function whatChanged(changes) {
  const { held_out_relabelled: relabelled, held_out_removed: removed, held_out_unscored: unscored = 0 } = changes;
  const renamed = Object.entries(changes.classes_renamed ?? {});
  return el(
    "p",
    {},
    `In training: ${count(changes.added, "photograph")} added, ${changes.removed} removed, `,
    `${changes.relabelled} relabelled.`,
    relabelled + removed > 0 && ` Of the test photographs: ${relabelled} relabelled, ${removed} removed.`,
    unscored > 0 && ` No longer scored, though still in the data: ${count(unscored, "test photograph")}.`,
    renamed.map(([old, now]) => ` Renamed ${spaced(old)} to ${spaced(now)}.`),
    changes.classes_added.length > 0 && ` New classes: ${spaced(changes.classes_added.join(", "))}.`,
    changes.classes_removed.length > 0 && ` Classes gone: ${spaced(changes.classes_removed.join(", "))}.`,
    (changes.other ?? []).map((sentence) => ` ${sentence}`),
  );
}

function bothAnswers({ label, before, now }) {
  const answer = (when, name) => el(name === label ? "div" : "div.against", {}, `${when}: ${spaced(name)}`);
  return [el("b.for", {}, spaced(label)), answer("Before", before), answer("Now", now)];
}

function turned(title, name, photographs) {
  if (photographs.length === 0) return [];
  const showMore = () => {
    shown[name] += 5 * AT_A_TIME;
    draw();
  };
  const rest = photographs.length - shown[name];
  return [
    el("h3", {}, `${title}: ${photographs.length}`),
    strip(photographs.slice(0, shown[name]), ".six", bothAnswers),
    rest > 0 && el("div.actions", {}, button(null, `Show more of the other ${rest}`, showMore)),
  ];
}

function resultView({ changes, notes, checkpoint, not_learned: waiting }) {
  const keep = () => post("api/update/keep", `Now serving ${checkpoint}.`);
  const discard = () => post("api/update/discard", `Discarded ${checkpoint}. Your decisions stay.`);
  const late = `The new model has not learned ${count(waiting.length, "change")}, made since its fit began`;
  return [
    ...comparison(changes),
    whatChanged(changes),
    waiting.length > 0 && listOf(late, waiting, ".warning"),
    ...notes.map((words) => el("p.warning", {}, message(words))),
    el("div.actions", {}, button("k", "Keep the new model", keep, ".main"), button("d", "Discard it", discard)),
    ...turned("Wrong before, and right now", "turned_right", changes.turned_right),
    ...turned("Right before, and wrong now", "turned_wrong", changes.turned_wrong),
  ];
}

function draw() {
  const job = state.update;
  if (job?.running) {
    const meanwhile = note("You can go on in the other tabs. What you decide now is learned by the next update.");
    fill("update", el("h2", {}, "Fitting again"), progress(job), meanwhile);
    poll("update", loadUpdate, 500);
  } else {
    fill("update", job?.result ? resultView(job.result) : startView(job?.error));
  }
}
