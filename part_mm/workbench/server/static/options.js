// The Try tab's checklist and precision. The server checks them, and what is wrong is said at the field.
import { el, exactPercent, find, message, note, replace, spaced, tell } from "./dom.js";
import { askPatiently, onState, state } from "./server.js";

const MOST_OFFERED = 60;
const fields = { only: find("#only"), percent: find("#percent") };
let checking; // the server's answer on the fields, as they last were

/** Offers the model's classes that are not on the list yet: those that go on from what is being typed, or all. */
function offerClasses() {
  const plain = (text) => spaced(text).trim().toLowerCase();
  const names = fields.only.value.split(/[\n\t,;]/);
  const isWhole = state.model_classes.some((name) => plain(name) === plain(names.at(-1)));
  const typing = isWhole ? "" : names.at(-1);
  const listed = new Set([...names, ...fields.only.value.split("\n")].map(plain));
  const offered = state.model_classes.filter((name) => !listed.has(plain(name)) && plain(name).includes(plain(typing)));
  const complete = (name) => {
    const before = fields.only.value.slice(0, fields.only.value.length - typing.length).replace(/[\s,;]+$/, "");
    fields.only.value = `${before}${before && "\n"}${spaced(name)}\n`;
    fields.only.scrollTop = fields.only.scrollHeight;
    offerClasses();
    check();
  };
  const buttons = offered.slice(0, MOST_OFFERED).map((name) => {
    const onmousedown = (event) => event.preventDefault(); // The field keeps the focus, and its half-typed name.
    return el("button.small", { onmousedown, onclick: () => complete(name) }, spaced(name));
  });
  const more = offered.length > MOST_OFFERED && `and ${offered.length - MOST_OFFERED} more. Type to narrow them.`;
  replace(find("#offered"), buttons, more);
}

function keepForAReload() {
  for (const [name, field] of Object.entries(fields)) sessionStorage.setItem(name, field.value);
}

function show(checked) {
  for (const [name, field] of Object.entries(fields)) {
    const { error, notes = [] } = checked[name];
    field.ariaInvalid = Boolean(error);
    const lines = notes.map((words) => el("p.warning", {}, spaced(words)));
    find(`#${name}-said`).replaceChildren(...(error ? [el("p.error", {}, message(spaced(error)))] : lines));
  }
  const { classes } = checked.only;
  const { precision } = checked.percent;
  const inForce = [classes && `a checklist of ${classes.length}`, precision && `${exactPercent(precision)} right`];
  find("#in-force").textContent = inForce.some(Boolean) ? `: ${inForce.filter(Boolean).join(", ")}` : "";
  dispatchEvent(new Event("optionschecked"));
}

function check() {
  keepForAReload();
  const asked = askPatiently("api/options", { only: fields.only.value, percent: fields.percent.value });
  checking = asked;
  asked.then(
    (checked) => checking === asked && show(checked),
    (error) => checking === asked && tell(`The options could not be checked. ${error.message}`, true),
  );
  return asked;
}

/** Only while the options are open, since a model may have to read its data for this. */
async function suggestPrecision() {
  if (!find("#options").open) return;
  const { highest } = await askPatiently("api/precision");
  const take = () => {
    fields.percent.value = highest;
    check();
  };
  const words = `This model can promise ${highest}%. The less you ask for, the fewer answers are left to check. `;
  const offer = highest
    ? note(words, el("button.small", { onclick: take }, `Ask for ${highest}%`))
    : note("This model cannot promise any percentage yet. That takes more labelled photographs.");
  replace(find("#suggested"), offer);
}

/** Resolves to the checklist and the precision once both fields are in order, and calls `onFault` while one is not. */
export async function optionsInForce(onFault) {
  if (Object.values(fields).includes(document.activeElement)) check(); // A drop does not take the focus away.
  for (;;) {
    const { only, percent } = await checking.catch(check); // One failure is not the last word.
    if (!only.error && !percent.error) return { checklist: only.classes, precision: percent.precision };
    find("#options").open = true;
    onFault();
    await new Promise((resolve) => addEventListener("optionschecked", resolve, { once: true }));
  }
}

for (const [name, field] of Object.entries(fields)) field.value = sessionStorage.getItem(name) ?? "";
check();
fields.only.oninput = offerClasses;
find("#options").oninput = keepForAReload;
find("#options").ontoggle = suggestPrecision;
fields.only.onchange = fields.percent.onchange = find("#use-options").onclick = check;
onState(
  () => {
    offerClasses();
    check();
    suggestPrecision();
  },
  () => state.model,
);
