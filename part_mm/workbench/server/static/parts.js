// The form that names a model's parts.
import { inTurn } from "./actions.js";
import { el, find, replace, tell } from "./dom.js";
import { ask, refreshState, state } from "./server.js";

export function drawPartNames() {
  const fields = state.part_names.map((name, index) => {
    const number = `part ${index + 1}`;
    const input = el("input", { value: name === number ? "" : name, maxLength: 40, placeholder: "such as beak" });
    return el("label", {}, `Part ${index + 1}`, input);
  });
  find("#parts").hidden = fields.length === 0;
  replace(find("#parts .fields"), fields);
}

async function save() {
  const names = [...document.querySelectorAll("#parts input")].map((input) => input.value);
  find("#parts .error").textContent = "";
  tell("");
  try {
    await refreshState(await ask("api/part-names", { names }));
    tell(`The names are saved in ${state.model}.`);
  } catch (error) {
    find("#parts .error").textContent = error.message;
  }
}

find("#parts form").onsubmit = (event) => {
  event.preventDefault();
  inTurn(save);
};
