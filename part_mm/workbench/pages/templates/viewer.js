// Enlarges a picture that lies in a button.zoom, with its caption and its neighbours. Back closes what was opened.
// The report, the guide and the served page share it.
const viewer = document.createElement("dialog");
viewer.id = "large";
viewer.innerHTML = `<form method="dialog"><button type="button" data-repeats value="-1">← Previous</button>
  <button type="button" data-repeats value="1">Next →</button><span></span><button autofocus>Close</button></form>
  <img alt=""><div></div>`;
document.body.append(viewer);

let pictures = []; // of the row or grid that the viewer was opened from
let place = 0;
const opened = []; // dialogs, each with the id of its entry in the browser's history, and where the reader was

function openDialog(dialog, opener) {
  const entry = Math.random();
  opened.push({ dialog, entry, opener, top: scrollY });
  history.pushState({ entry }, "");
  dialog.onclose = () => opened.at(-1)?.entry === entry && history.back();
  dialog.showModal();
}

addEventListener("popstate", ({ state }) => {
  while (opened.length > 0 && opened.at(-1).entry !== state?.entry) {
    const { dialog, opener, top } = opened.pop();
    dialog.close();
    // After this event, the browser takes the view and the focus to the address's #heading. Undo that before it shows.
    requestAnimationFrame(() => {
      if (document.activeElement !== document.body) return;
      opener.focus({ preventScroll: true });
      scrollTo({ top });
    });
  }
});

function show(wanted) {
  place = (wanted + pictures.length) % pictures.length;
  const picture = pictures[place];
  const caption = picture.closest(".zoom").parentElement.querySelector(":scope > figcaption");
  Object.assign(viewer.querySelector("img"), { src: picture.dataset.large ?? picture.src, alt: picture.alt });
  const name = document.createElement("small");
  name.textContent = caption?.textContent.includes(picture.alt) ? "" : picture.alt;
  viewer.querySelector("div").replaceChildren(...(caption ? [caption.cloneNode(true)] : []), name);
  viewer.querySelector("span").textContent = pictures.length > 1 ? `${place + 1} of ${pictures.length}` : "";
  for (const step of viewer.querySelectorAll("[value]")) step.hidden = pictures.length < 2;
}

function isBeside({ target, clientX: x, clientY: y }) {
  const { left, right, top, bottom } = target.getBoundingClientRect();
  return target === opened.at(-1)?.dialog && (x < left || x > right || y < top || y > bottom);
}

// The second click of a double one would land on whatever the first has brought up.
function dropSecondClick(event) {
  if (event.detail < 2 || event.target.closest("[data-repeats]")) return;
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("click", dropSecondClick, { capture: true });

let beganBeside = false; // A click that began inside a dialog was selecting text.
addEventListener("pointerdown", (event) => (beganBeside = isBeside(event)));
addEventListener("click", (event) => {
  const { target } = event;
  const zoom = target.closest(".zoom");
  const opener = target.closest("[data-opens]");
  if (zoom) {
    pictures = [...(zoom.closest(".gallery") ?? zoom).querySelectorAll(".zoom img")];
    show(pictures.indexOf(zoom.querySelector("img")));
    openDialog(viewer, zoom);
  } else if (opener) {
    openDialog(document.getElementById(opener.dataset.opens), opener);
  } else if (target.matches("#large [value]")) {
    show(place + Number(target.value));
  } else if (beganBeside && isBeside(event)) {
    target.close();
  }
});
addEventListener("keydown", ({ key }) => {
  if (viewer.open && (key === "ArrowLeft" || key === "ArrowRight")) show(place + (key === "ArrowLeft" ? -1 : 1));
});
