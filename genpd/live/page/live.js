// genpd live: the controls of the modelled link, and the plots.

import { linkControls } from "./link-controls.js";
import { Plot, REDRAW_MS } from "./plot.js";
import { Screen, byId, write } from "./screen.js";

const errors = new Plot(byId("errors"), ["delayed", "predicted"]);
const rates = new Plot(byId("rates"), ["mbps", "used"]);

const screen = new Screen((view) => {
  if (view.score) errors.add(view.score);
  if (view.trace) rates.add({ time_s: view.time_s, ...view.trace });
  byId("trace").hidden = !view.trace;
  write(byId("source"), view.source);
  showLink(view);
});
const showLink = linkControls(screen);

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

setInterval(redraw, REDRAW_MS);
