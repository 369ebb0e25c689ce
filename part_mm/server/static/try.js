// The Try tab: an answer and an explanation for each photograph that is dropped, pasted or chosen.
import { el, find, note, percent, photo } from "./dom.js";
import { ask } from "./server.js";

const SIGNED = { signDisplay: "exceptZero", minimumFractionDigits: 2, maximumFractionDigits: 2 };
let explaining = Promise.resolve();

function bars(rows) {
  const cells = rows.flatMap(({ name, style, value }) => [
    el("span", {}, name),
    el("div.track", {}, el("div", { style })),
    el("span", {}, value),
  ]);
  return el("div.bars", {}, cells);
}

function answerView(answer, fileName) {
  const scores = answer.top.map(({ label, score }) => ({
    name: label,
    value: percent(score),
    style: { width: percent(score) },
  }));
  const nearest = answer.nearest.map((offered) =>
    el("figure", {}, photo(offered), el("figcaption", {}, offered.label)),
  );
  const caption = note(
    fileName,
    answer.familiarity !== undefined && `. Familiarity ${answer.familiarity.toFixed(2)}`,
    answer.is_unknown && ": unlike the training photographs. If it were one of the classes:",
  );
  const details = el(
    "div",
    {},
    el("h2", {}, answer.label),
    caption,
    bars(scores),
    nearest.length > 0 && el("h3", {}, "Nearest training photographs"),
    el("div.strip.six", {}, nearest),
  );
  return el("div.pair", {}, el("img.large", { src: answer.picture, alt: fileName }), details);
}

/** Each region's share of the margin, as a bar to the left or right of the middle. */
function shareBars(shares) {
  const fullWidth = 2 * Math.max(0.1, ...shares.map(({ share }) => Math.abs(share)));
  const largestFirst = [...shares].sort((a, b) => b.share - a.share);
  const rows = largestFirst.map(({ part, name, share, colour }) => ({
    name: part && name !== `part ${part}` ? `${part} ${name}` : name,
    value: share.toLocaleString("en", SIGNED),
    style: {
      background: colour,
      width: `${(100 * Math.abs(share)) / fullWidth}%`,
      marginLeft: `${50 + (100 * Math.min(0, share)) / fullWidth}%`,
    },
  }));
  return bars(rows);
}

/** Three places for one class's crops of a part. Those that it lacks stay empty. */
function threeCrops(crops, classes) {
  return [0, 1, 2].map((place) => {
    const crop = crops[place];
    return crop ? el(`img${classes}`, { src: crop.src, alt: crop.name, title: crop.name }) : el("span");
  });
}

function partRow(row, why) {
  const where = el(
    "span.note",
    {},
    ": here, then the nearest in ",
    el("span.for", {}, why.label),
    " and in ",
    el("span.against", {}, why.versus),
  );
  const own = el("img", { src: row.own, alt: row.name });
  return [
    el("h3", {}, row.name, where),
    el("div.strip.seven", {}, own, threeCrops(row.sides[0], ".for"), threeCrops(row.sides[1], ".against")),
  ];
}

function explanationView(why) {
  const caption = note(
    `To the right is for ${why.label}. These sum to the margin, ${why.margin.toFixed(2)}.`,
    !why.has_parts && " This model has no steady parts, so the regions are a grid.",
  );
  const details = el("div", {}, el("p", {}, why.headline), shareBars(why.shares), caption);
  return [
    el("h3", {}, "Why ", el("span.for", {}, why.label), " rather than ", el("span.against", {}, why.versus)),
    el("div.pair", {}, el("img.large", { src: why.picture, alt: "The photograph's parts" }), details),
    ...why.rows.flatMap((row) => partRow(row, why)),
  ];
}

async function explain(form, place) {
  try {
    place.replaceChildren(...explanationView(await ask("explain", form)));
  } catch (error) {
    place.replaceChildren(el("p.error", {}, error.message));
  }
}

async function tryFiles(files) {
  const toExplain = [];
  for (const file of files) {
    const form = new FormData();
    form.append("file", file);
    const card = el("article", {}, note(`${file.name}…`));
    find("#answers").prepend(card);
    try {
      const answer = await ask("predict?pictures=true", form);
      const place = el("div.why", {}, note("Working out why…"));
      card.replaceChildren(answerView(answer, file.name), place);
      toExplain.unshift({ form, place });
    } catch (error) {
      card.replaceChildren(el("p.error", {}, error.message));
    }
  }
  // Every answer comes first, since an explanation takes many times as long.
  for (const { form, place } of toExplain) {
    explaining = explaining.then(() => explain(form, place));
  }
}

function receive(event, files) {
  if (!files.length) return;
  event.preventDefault();
  location.hash = "try";
  tryFiles([...files]);
}

find("#files").onchange = (event) => {
  tryFiles([...event.target.files]);
  event.target.value = "";
};
addEventListener("paste", (event) => receive(event, event.clipboardData.files));
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.className = "dragging";
});
addEventListener("dragleave", () => {
  document.body.className = "";
});
addEventListener("drop", (event) => {
  document.body.className = "";
  receive(event, event.dataTransfer.files);
});
