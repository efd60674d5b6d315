"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

function addUnfolding(button) {
  const folds = all(".graph details");
  const atFirst = folds.map((fold) => fold.open);
  let unfolded = false;
  button.hidden = false;
  button.onclick = () => {
    unfolded = !unfolded;
    folds.forEach((fold, index) => (fold.open = unfolded || atFirst[index]));
    button.textContent = unfolded ? "Fold" : "Unfold all";
  };
}

function zoom(flame, box) {
  all(".zoomed, .above", flame).forEach((each) => each.classList.remove("zoomed", "above"));
  for (let each = box; each !== flame; each = each.parentElement) {
    each.classList.add("zoomed");
    if (each !== box) each.classList.add("above");
  }
}

function markMatches() {
  const wanted = byId("find").value.toLowerCase();
  let share = 0;
  for (const button of all(".flame button")) {
    const box = button.parentElement;
    const name = button.title.slice(0, button.title.lastIndexOf(": "));
    const matches = wanted !== "" && name.toLowerCase().includes(wanted);
    box.classList.toggle("match", matches);
    // A match beneath a match is already counted.
    if (matches && !box.parentElement.closest(".match, .away")) share += Number(box.dataset.share);
  }
  byId("found").textContent = wanted && (share ? `${(share * 100).toFixed(1)}% matches` : "no match");
}

function addFlameControls(controls) {
  const switches = all("[data-shows]");
  const show = (chosen) => {
    for (const each of switches) {
      each.setAttribute("aria-pressed", each === chosen);
      byId(each.dataset.shows).classList.toggle("away", each !== chosen);
    }
    markMatches();
  };
  switches.forEach((each) => (each.onclick = () => show(each)));
  show(switches[0]);
  byId("find").oninput = markMatches;
  for (const flame of all(".flame")) {
    flame.onclick = ({ target }) => {
      if (!target.matches("button")) return;
      zoom(flame, target.parentElement);
      byId("pointed").textContent = target.title;
    };
  }
  controls.hidden = byId("pointed").hidden = false;
}

if (byId("unfold")) addUnfolding(byId("unfold"));
if (byId("flame-controls")) addFlameControls(byId("flame-controls"));
