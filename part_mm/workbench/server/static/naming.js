// The dialog that asks for a class. Its follow-up question comes below the form, so nothing moves under the pointer.
import { el, find, message, replace, spaced } from "./dom.js";

const dialog = find("#naming");
const input = find("#naming input");
const followUp = find("#naming .follow-up");

function questionOnNewClass({ new_class: name, nearest }, attempt) {
  const asNew = el("button", { onclick: () => attempt(name, true) }, `Make the new class ${name}`);
  const meant = nearest && el("button.main", { onclick: () => attempt(nearest) }, `Yes, ${spaced(nearest)}`);
  const question = nearest ? `Did you mean ${spaced(nearest)}?` : `There is no class ${name} yet.`;
  return [el("p", { id: "question" }, question), el("div.actions", {}, meant, asNew)];
}

/** Resolves to what `save(name, isNewClass)` gives, or to null if the user cancels. `typed` is tried at once. */
export function askForClass(question, save, typed = "") {
  return new Promise((resolve, reject) => {
    let isSaving = false;
    async function attempt(name, isNewClass = false) {
      if (isSaving) return;
      isSaving = true;
      try {
        resolve(await save(name, isNewClass));
        dialog.close();
      } catch (error) {
        if (!error.isRefusal) {
          reject(error);
          dialog.close();
        } else if (error.content.new_class) {
          replace(followUp, questionOnNewClass(error.content, attempt));
          if (error.content.nearest) followUp.querySelector("button").focus(); // A second Enter never makes a class.
        } else {
          replace(followUp, el("p.error", {}, message(error.message)));
        }
      } finally {
        isSaving = false;
      }
    }

    find("#naming span").textContent = question;
    input.value = typed;
    followUp.replaceChildren();
    find("#naming form").onsubmit = (event) => {
      event.preventDefault();
      attempt(input.value);
    };
    find("#naming [type=button]").onclick = dialog.oncancel = () => {
      resolve(null);
      dialog.close();
    };
    dialog.showModal();
    if (typed) attempt(typed);
  });
}

input.oninput = () => followUp.replaceChildren();
