// A list of photographs to decide on, one at a time. The Review and Label tabs each have one.
import { button } from "./actions.js";
import { askForName, count, photo, tell } from "./dom.js";
import { ask, refreshState } from "./server.js";

function describe(photos) {
  return photos.length === 1 ? photos[0].name : count(photos.length, "photograph");
}

export class Worklist {
  /** `draw` shows the list as it stands. */
  constructor(route, draw) {
    this.route = route;
    this.draw = draw;
    this.data = { items: [] }; // as the server sent it
    this.position = 0;
    this.decided = new Map(); // the items that were taken out, by key, so that undo can put them back
  }

  async load() {
    await refreshState();
    this.data = await ask(this.route);
    this.position = 0;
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

  async decide(action, photos, label) {
    if (label === null || !photos.length) return;
    const keys = photos.map((offered) => offered.key);
    const saved = await ask("api/decide", { action, keys, label });
    const confirmations = {
      keep: `Kept ${describe(photos)} as ${saved.label}.`,
      label: `Labelled ${describe(photos)} as ${saved.label}.`,
      exclude: `Left out ${describe(photos)}.`,
    };
    tell(confirmations[action]);
    await refreshState();

    const { items } = this.data;
    if (items[this.position]?.key === keys[0]) {
      const [item] = items.splice(this.position, 1);
      this.decided.set(item.key, item);
      this.data.waiting -= 1;
      if (items.length) return this.draw();
    }
    await this.load();
  }

  async askAndLabel(photos, question) {
    await this.decide("label", photos, await askForName(question));
  }

  async undo() {
    const { undone } = await ask("api/undo", {});
    tell(`Took back the decision on ${describe(undone)}.`);
    const item = this.decided.get(undone[0].key);
    this.decided.delete(undone[0].key);
    if (!item || this.data.items.some((listed) => listed.key === item.key)) return this.load();
    this.data.items.splice(this.position, 0, item);
    this.data.waiting += 1;
    this.draw();
  }

  step(by) {
    const { length } = this.data.items;
    this.position = (this.position + by + length) % length;
    this.draw();
  }

  moveButtons() {
    const buttons = [button("u", "Undo", () => this.undo())];
    if (this.data.items.length > 1) {
      buttons.push(button("ArrowLeft", "Back", () => this.step(-1)));
      buttons.push(button("ArrowRight", "Skip", () => this.step(1)));
    }
    return buttons;
  }
}
