// genpd receive: the link's rate, and the switch between the prediction and the real frame.

import { Plot, REDRAW_MS } from "./plot.js";
import { Screen, byId, write } from "./screen.js";

const rates = new Plot(byId("rates"), ["mbps"]);
const button = byId("real");

const screen = new Screen((view) => {
  rates.add({ time_s: view.time_s, mbps: view.mbps });
  write(byId("source"), view.peer ? `Vehicle at ${view.peer}` : "");
  if (button.ariaPressed !== String(view.shows_real)) {
    button.ariaPressed = String(view.shows_real);
    screen.forget();
  }
});

function redraw() {
  if (!screen.view || document.hidden) return;
  rates.draw(screen.nowS);
  write(byId("mbps"), screen.nowS - screen.view.time_s < 1 ? `${screen.view.mbps.toFixed(2)} Mbps` : "unknown");
}

button.onclick = () => screen.send({ shows_real: !screen.view?.shows_real });
document.onkeydown = ({ code, repeat, ctrlKey, metaKey }) => {
  if (code === "KeyR" && !(repeat || ctrlKey || metaKey)) button.click();
};
setInterval(redraw, REDRAW_MS);
