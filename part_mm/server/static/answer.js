// Draws an answer and its explanation.
import { el, note, percent, photo } from "./dom.js";

const SIGNED = { signDisplay: "exceptZero", minimumFractionDigits: 2, maximumFractionDigits: 2 };
const SMALLEST_BOX = 0.02; // of the picture's side. Anything less was a click

function bars(rows) {
  const cells = rows.flatMap(({ name, style, value }) => [
    el("span", {}, name),
    el("div.track", {}, el("div", { style })),
    el("span", {}, value),
  ]);
  return el("div.bars", {}, cells);
}

/** A picture on which the mouse can draw a box. `onBox` gets it in the photograph's own pixels. */
function withBoxDrawing(answer, fileName, onBox) {
  const picture = el("img", { src: answer.picture, alt: fileName, draggable: false });
  const outline = el("div", { hidden: true });
  const frame = el("div.framed", {}, picture, outline);
  let from = null;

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
    if (event.pointerType === "touch") return; // A finger scrolls.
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
    if (Math.min(box[2], box[3]) > SMALLEST_BOX) onBox(box.map((share, i) => Math.round(share * answer.size[i % 2])));
  };
  return el("div", {}, frame, el("p.note.mouse", {}, "To ask about one thing in it, drag a box round that."));
}

/** `onBox` is null for an answer that is about a box already. */
export function answerView(answer, fileName, onBox) {
  const scores = answer.top.map(({ label, score }) => ({
    name: label,
    value: percent(score),
    style: { width: percent(score) },
  }));
  const nearest = answer.nearest.map((offered) =>
    el("figure", {}, photo(offered), el("figcaption", {}, offered.label)),
  );
  const details = el(
    "div",
    {},
    el("h2", {}, answer.heading),
    note(fileName),
    answer.words.map((sentence) => el("p", {}, sentence)),
    (answer.notes ?? []).map((sentence) => el("p.warning", {}, sentence)),
    !answer.is_unknown && bars(scores),
    nearest.length > 0 && el("h3", {}, "Nearest training photographs"),
    nearest.length > 0 ? el("div.strip.six", {}, nearest) : note(answer.why_no_nearest),
  );
  const picture = onBox
    ? withBoxDrawing(answer, fileName, onBox)
    : el("img.large", { src: answer.picture, alt: fileName });
  return el("div.pair", {}, picture, details);
}

/** Each region's share of the evidence, as a bar to the left or right of the middle. */
function shareBars(shares) {
  const fullWidth = 2 * Math.max(0.1, ...shares.map(({ share }) => Math.abs(share)));
  const largestFirst = [...shares].sort((a, b) => b.share - a.share);
  const rows = largestFirst.map(({ part, name, share, colour }) => ({
    name: part && !name.split(" ").includes(`${part}`) ? `${part} ${name}` : name,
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
  const pictures = crops.map((crop) => el(`img.${side}`, { src: crop.src, alt: crop.name, title: crop.name }));
  const caption = crops.length > 0 ? `The nearest in ${name}` : `No photograph of ${name} shows this part`;
  return el("figure", {}, el(`figcaption.${side}`, {}, caption), el("div.strip", {}, pictures));
}

function partRow(row, why) {
  const picture = el("div.strip.own", {}, el("img", { src: row.own, alt: row.name }));
  const own = el("figure", {}, el("figcaption", {}, "Here"), picture);
  const sides = [cropsOfClass(row.sides[0], why.label, "for"), cropsOfClass(row.sides[1], why.versus, "against")];
  return [el("h3", {}, row.name), el("div.crops", {}, own, sides)];
}

export function explanationView(why) {
  const caption = note(
    "A bar to the right speaks for ",
    el("b.for", {}, why.label),
    ", and one to the left for ",
    el("b.against", {}, why.versus),
    `. ${why.note}`,
  );
  const details = el("div", {}, el("p", {}, why.headline), shareBars(why.shares), caption);
  const rowsWithExamples = why.rows.filter((row) => row.sides.flat().length > 0);
  return [
    el("h3", {}, "Why ", el("span.for", {}, why.label), " rather than ", el("span.against", {}, why.versus)),
    el("div.pair", {}, el("img.large", { src: why.picture, alt: "The photograph's parts" }), details),
    ...rowsWithExamples.flatMap((row) => partRow(row, why)),
  ];
}
