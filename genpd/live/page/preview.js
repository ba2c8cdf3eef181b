// genpd live: the controls of the modelled link, and the plots.

import { Plot, REDRAW_MS } from "./plot.js";
import { Screen, byId, write } from "./screen.js";

const OWN_SETTING_MS = 500; // views that were on their way must not pull the slider back

const slider = byId("delay");
const errors = new Plot(byId("errors"), ["delayed", "predicted"]);
const rates = new Plot(byId("rates"), ["mbps", "used"]);
let slidAt = -Infinity;

const screen = new Screen((view) => {
  if (view.score) errors.add(view.score);
  if (view.trace) rates.add({ time_s: view.time_s, ...view.trace });
  byId("trace").hidden = !view.trace;
  write(byId("source"), view.source);
  write(byId("outage"), view.is_cut ? "Restore the link" : "Cut the link");
  write(byId("delay-text"), `${view.delay_ms} ms`);
  if (performance.now() - slidAt > OWN_SETTING_MS) {
    slider.max = Math.max(slider.max, view.delay_ms);
    slider.value = view.delay_ms;
  }
});

function redraw() {
  const { view } = screen;
  if (!view || document.hidden) return;
  const means = errors.draw(screen.nowS, "Nothing to compare: no video, or a source over 10 s late");
  for (const [name, mean] of Object.entries(means)) write(byId(`${name}-error`), isNaN(mean) ? "" : mean.toFixed(2));
  if (!view.trace) return;
  rates.draw(screen.nowS);
  write(byId("trace-name"), view.trace.name);
  for (const name of ["mbps", "used"]) write(byId(name), view.trace[name].toFixed(1));
}

slider.oninput = () => {
  slidAt = performance.now();
  screen.send({ delay_ms: slider.valueAsNumber });
};
byId("outage").onclick = () => screen.send({ is_cut: !screen.view?.is_cut });
setInterval(redraw, REDRAW_MS);
