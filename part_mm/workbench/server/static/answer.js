// Draws an answer and its explanation.
import { el, exactPercent, message, note, percent, spaced, strip } from "./dom.js";
import { state } from "./server.js";

const SIGNED = { signDisplay: "exceptZero", minimumFractionDigits: 2, maximumFractionDigits: 2 };
const MOST_LISTED = 8; // of a checklist's classes
const SMALLEST_BOX = 0.02; // of the picture's side. Anything less was a click

function bars(rows, classes = "") {
  const cells = rows.flatMap(({ name, style, value }) => [
    el("span", {}, name),
    el("div.track", {}, el("div", { style })),
    el("span", {}, value),
  ]);
  return el(`div.bars${classes}`, {}, cells);
}

/** A picture on which the mouse or a finger can draw a box. `onBox` gets it in the photograph's own pixels. */
function withBoxDrawing(answer, fileName, onBox) {
  const picture = el("img", { src: answer.picture, alt: fileName, draggable: false });
  const outline = el("div", { hidden: true });
  const frame = el("div.framed", {}, picture, outline);
  const toggle = el("button.touch", { onclick: () => letFingerDraw(!frame.matches(".drawing")) });
  let from = null;

  /** Otherwise it scrolls. */
  function letFingerDraw(mayDraw) {
    frame.classList.toggle("drawing", mayDraw);
    toggle.textContent = mayDraw ? "Now drag a box round it, or press here to cancel" : "Ask about one thing in it";
  }

  /** Where the photograph is within its element, which may leave bars at its sides. */
  function shownArea() {
    const area = picture.getBoundingClientRect();
    const scale = Math.min(area.width / answer.size[0], area.height / answer.size[1]);
    const [width, height] = answer.size.map((side) => side * scale);
    return { left: (area.width - width) / 2, top: (area.height - height) / 2, width, height, area };
  }
  function pointOf(event) {
    const { left, top, width, height, area } = shownArea();
    const within = (share) => Math.min(1, Math.max(0, share));
    return [within((event.clientX - area.left - left) / width), within((event.clientY - area.top - top) / height)];
  }
  function boxTo([x, y]) {
    return [Math.min(x, from[0]), Math.min(y, from[1]), Math.abs(x - from[0]), Math.abs(y - from[1])];
  }

  frame.onpointerdown = (event) => {
    if (event.pointerType === "touch" && !frame.matches(".drawing")) return;
    from = pointOf(event);
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = (event) => {
    if (!from) return;
    const [x, y, w, h] = boxTo(pointOf(event));
    const { left, top, width, height } = shownArea();
    const [l, t, wide, high] = [left + x * width, top + y * height, w * width, h * height].map((px) => `${px}px`);
    Object.assign(outline.style, { left: l, top: t, width: wide, height: high });
    outline.hidden = false;
  };
  frame.onpointerup = (event) => {
    if (!from) return;
    const box = boxTo(pointOf(event));
    from = null;
    outline.hidden = Math.min(box[2], box[3]) <= SMALLEST_BOX;
    if (outline.hidden) return;
    letFingerDraw(false);
    onBox(box.map((share, i) => Math.round(share * answer.size[i % 2])));
  };
  letFingerDraw(false);
  return el("div", {}, frame, toggle, el("p.note.mouse", {}, "To ask about one thing in it, drag a box round that."));
}

function checklistInWords(classes) {
  const named = classes.slice(0, MOST_LISTED).map(spaced).join(", ");
  const rest = classes.length > MOST_LISTED ? `, and ${classes.length - MOST_LISTED} more` : "";
  return `Your checklist allows ${classes.length} of the ${state.model_classes.length} classes: ${named}${rest}.`;
}

function badge(isAccepted, precision) {
  const [mark, words] = isAccepted
    ? [el("b.badge.accepted", {}, "Accepted"), `At least ${exactPercent(precision)} of such answers are right.`]
    : [el("b.badge", {}, "To check"), `The promise of ${exactPercent(precision)} right does not cover this answer.`];
  return el("p", {}, mark, " ", el("span.note", {}, words));
}

/** The `checklist` and the `precision` that were in force may be null. So is `onBox` for an answer about a box. */
export function answerView(answer, fileName, { checklist, precision }, onBox) {
  const row = (name, score) => ({ name, value: percent(score), style: { width: percent(score) } });
  const scores = answer.bars.map(([label, score]) => row(spaced(label), score));
  if (answer.excluded_label) scores.unshift(row("Not on your list", answer.excluded_score));
  const details = el(
    "div",
    {},
    el("h2", {}, answer.heading),
    precision && badge(answer.accepted, precision),
    note(fileName),
    checklist && el("p.checklist", {}, checklistInWords(checklist)),
    el("p", {}, answer.sentences.join(" ")),
    answer.doubt !== "unknown" && bars(scores, answer.doubt ? ".doubtful" : ""),
    answer.nearest.length > 0 && el("h3", {}, "The training photographs that are most like it"),
    answer.nearest.length > 0 ? strip(answer.nearest, ".six", ({ label }) => spaced(label)) : note(answer.why_no_nearest),
  );
  const picture = onBox
    ? withBoxDrawing(answer, fileName, onBox)
    : el("img.large", { src: answer.picture, alt: fileName });
  return el("div.pair", {}, picture, details);
}

/** Each region's share of the evidence, as a bar to the left or right of the middle. */
function shareBars(shares, named) {
  const fullWidth = 2 * Math.max(0.1, ...shares.map(({ share }) => Math.abs(share)));
  const numbered = (part, name) => (part && !name.split(" ").includes(`${part}`) ? `${part} ${name}` : name);
  const largestFirst = [...shares].sort((a, b) => b.share - a.share);
  const rows = largestFirst.map(({ part, name, share, colour }) => ({
    name: numbered(part, named(name)),
    value: share.toLocaleString("en", SIGNED),
    style: {
      background: colour,
      width: `${(100 * Math.abs(share)) / fullWidth}%`,
      marginLeft: `${50 + (100 * Math.min(0, share)) / fullWidth}%`,
    },
  }));
  return bars(rows);
}

function cropsOfClass(crops, name, side) {
  const pictures = crops.map(({ src, name: alt }) => el("button.zoom", {}, el(`img.${side}`, { src, alt, title: alt })));
  const caption = crops.length > 0 ? `The most alike in ${name}` : `No photograph of ${name} shows this part`;
  return el("figure", {}, el(`figcaption.${side}`, {}, caption), el("div.strip", {}, pictures));
}

function partRow(row, name, label, versus) {
  const picture = el("div.strip.own", {}, el("button.zoom", {}, el("img", { src: row.own, alt: `${name}, here` })));
  const own = el("figure", {}, el("figcaption", {}, "Here"), picture);
  const sides = [cropsOfClass(row.sides[0], label, "for"), cropsOfClass(row.sides[1], versus, "against")];
  return [el("h3", {}, name), el("div.crops.gallery", {}, own, sides)];
}

/** The server's sentences have a part's number between two NULs, where its present name goes. */
export function explanationView(why) {
  const named = (text) => text.replace(/\0(\d+)\0/g, (_, part) => state.part_names[part - 1] ?? why.names[part]);
  const [label, versus] = [why.label, why.versus].map(spaced);
  const caption = note(
    "A bar to the right speaks for ",
    el("b.for", {}, label),
    ", and one to the left for ",
    el("b.against", {}, versus),
    `. ${why.on_the_numbers}`,
  );
  const picture = el("img.large", { src: why.picture, alt: "The photograph, divided into numbered regions" });
  const details = el("div", {}, el("p", {}, named(why.headline)), shareBars(why.shares, named), caption);
  const rowsWithExamples = why.rows.filter((row) => row.sides.flat().length > 0);
  return [
    el("h3", {}, "Why ", el("span.for", {}, label), " rather than ", el("span.against", {}, versus)),
    el("div.pair", {}, el("div", {}, picture, note(message(named(why.note)))), details),
    ...rowsWithExamples.flatMap((row) => partRow(row, named(row.name), label, versus)),
  ];
}
