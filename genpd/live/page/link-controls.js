// The modelled link's slider and button: #delay, #delay-text and #outage.

import { byId, write } from "./screen.js";

const OWN_SETTING_MS = 500; // views that were on their way must not pull the slider back

/** Wire the controls to `screen`, and return the function that shows a view's settings on them. */
export function linkControls(screen) {
  const slider = byId("delay");
  let slidAt = -Infinity;
  slider.oninput = () => {
    slidAt = performance.now();
    screen.send({ delay_ms: slider.valueAsNumber });
  };
  byId("outage").onclick = () => screen.send({ is_cut: !screen.view?.is_cut });
  return (view) => {
    write(byId("outage"), view.is_cut ? "Restore the link" : "Cut the link");
    write(byId("delay-text"), `${view.delay_ms} ms`);
    if (performance.now() - slidAt > OWN_SETTING_MS) {
      slider.max = Math.max(slider.max, view.delay_ms);
      slider.value = view.delay_ms;
    }
  };
}
