// A list of photographs to decide on, one at a time. After each action it is loaded again, so it shows what the server holds.
import { andThen, button } from "./actions.js";
import { decide, lastMadeHere, newId, undo } from "./decisions.js";
import { photo, tell } from "./dom.js";
import { ask, onState, refreshState, state } from "./server.js";

export class Worklist {
  /** `query` gives any more fields for the `route`, and `draw` shows the list as it stands. */
  constructor(route, query, draw) {
    Object.assign(this, { route, query, draw });
    this.rewind();
    onState(
      () => this.rewind(), // Another model has another order.
      () => state.model,
    );
  }

  rewind() {
    this.data = { items: [], start: 0 }; // as the server sent it. The first item is the one to show
  }

  get current() {
    return this.data.items[0];
  }

  /** It stays at the photograph with that key if it can, and otherwise in its place. */
  async load({ key = this.current?.key ?? "", start = this.data.start, onlyIfChanged = false } = {}) {
    const data = await ask(`${this.route}?${new URLSearchParams({ ...this.query(), start, key })}`);
    const asText = JSON.stringify(data);
    if (onlyIfChanged && asText === this.asText) return;
    this.asText = asText;
    this.data = { items: [], start: 0, ...data };
    if (this.data.items[1]) photo(this.data.items[1], 1000); // so that it has loaded when its turn comes
    this.draw();
  }

  /** `work` may give the key to go to. */
  change(work) {
    return andThen(work, (key) => refreshState().then(() => this.load({ key })));
  }

  /** `photographs` is a function, since boxes may be ticked after the button is drawn. Without a `label`, it asks. */
  decideButton(key, words, { action, photographs, label }, classes = "") {
    const id = newId();
    const work = async () => {
      const chosen = photographs();
      if (chosen.length === 0) return tell("Tick at least one photograph first.", true);
      await this.change(() => decide(id, action, chosen, label));
    };
    return button(key, words, work, classes);
  }

  async undo() {
    const id = lastMadeHere();
    if (!id) return tell("This window has nothing to undo in this tab. History lists every decision.", true);
    await this.change(async () => (await undo(id)).photographs[0].key);
  }

  step(by) {
    const { start, waiting } = this.data;
    return this.load({ key: "", start: (start + by + waiting) % waiting });
  }

  moveButtons() {
    const buttons = [button("u", "Undo", () => this.undo())];
    if (this.data.waiting > 1) {
      buttons.push(button("ArrowLeft", "Back", () => this.step(-1)));
      buttons.push(button("ArrowRight", "Skip", () => this.step(1)));
    }
    return buttons;
  }
}
