// A slider shows one of the panels after it.
for (const chooser of document.querySelectorAll(".chooser")) {
  const slider = chooser.querySelector("input");
  const panels = [...chooser.querySelectorAll("[data-choice]")];
  const show = () => {
    const chosen = panels[slider.valueAsNumber];
    for (const panel of panels) panel.hidden = panel !== chosen;
    chooser.querySelector("output").value = slider.ariaValueText = chosen.dataset.choice;
  };
  slider.addEventListener("input", show);
  slider.disabled = false;
  show();
}

// Paper cannot be unfolded.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open], .screen-only)")];
  for (const details of folded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
});
