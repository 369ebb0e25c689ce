// A list of photographs to decide on, one at a time. After each action it is loaded again, so it shows what the server holds.
import { button } from "./actions.js";
import { decide, lastMadeHere, newId, undo } from "./decisions.js";
import { askForName, photo, tell } from "./dom.js";
import { ask, refreshState } from "./server.js";

export class Worklist {
  /** `route(start)` gives the address of the list from that item on, and `draw` shows the list as it stands. */
  constructor(route, draw) {
    this.route = route;
    this.draw = draw;
    this.data = { items: [] }; // as the server sent it
    this.start = 0; // of the page, where the list has pages
    this.position = 0; // in the page
  }

  /** It stays at the photograph with that key if it can, and otherwise in its place. */
  async load(key = this.current()?.key, onlyIfChanged = false) {
    const data = await ask(this.route(this.start));
    const asText = JSON.stringify(data);
    if (onlyIfChanged && asText === this.asText) return;
    this.asText = asText;
    this.data = { items: [], ...data };
    this.start = data.start ?? 0;
    const place = this.data.items.findIndex((item) => item.key === key);
    if (place >= 0) this.position = place;
    this.draw();
  }

  /** The item to show, if any is left. */
  current() {
    const { items } = this.data;
    this.position = Math.min(this.position, Math.max(0, items.length - 1));
    const next = items[this.position + 1];
    if (next) photo(next, 1000); // so that it has loaded when its turn comes
    return items[this.position];
  }

  /** Whether `work` succeeds or not, the page then shows what is so. `work` may give the key to go to. */
  async change(work) {
    let key;
    try {
      key = await work();
    } finally {
      await refreshState();
      await this.load(key);
    }
  }

  /** `photographs` is a function, since boxes may be ticked after the button is drawn. Without a `label`, it asks. */
  decideButton(key, words, { action, photographs, label, question }, classes = "") {
    const id = newId();
    const work = async () => {
      const chosen = photographs();
      if (chosen.length === 0) return tell("Tick at least one photograph first.", true);
      const name = label ?? (await askForName(question(chosen)));
      if (name !== null) await this.change(() => decide(id, action, chosen, name));
    };
    return button(key, words, work, classes);
  }

  async undo() {
    const id = lastMadeHere();
    if (!id) return tell("This window has nothing to undo in this tab. History lists every decision.", true);
    await this.change(async () => (await undo(id)).photographs[0].key);
  }

  async step(by) {
    const { items, page } = this.data;
    const length = page ? this.data.waiting : items.length;
    const place = (this.start + this.position + by + length) % length;
    const start = page ? place - (place % page) : 0;
    this.position = place - start;
    if (start === this.start) return this.draw();
    this.start = start;
    await this.load(null);
  }

  moveButtons() {
    const buttons = [button("u", "Undo", () => this.undo())];
    if (this.data.items.length > 1 || this.start > 0) {
      buttons.push(button("ArrowLeft", "Back", () => this.step(-1)));
      buttons.push(button("ArrowRight", "Skip", () => this.step(1)));
    }
    return buttons;
  }
}
