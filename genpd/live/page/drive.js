// genpd drive --play: the wheel, the choice of display, and the scores.

import { linkControls } from "./link-controls.js";
import { Screen, byId, write } from "./screen.js";

const KEYS = { ArrowLeft: 1, ArrowRight: -1, KeyA: 1, KeyD: -1 }; // left is positive
const FIRST_TURN = 0.35; // a key turns the wheel this far at once,
const FULL_TURN_MS = 900; // and all the way in this time
const DEAD_ZONE = 0.08;
const SEND_MS = 25;
const DRIVERS = {
  autopilot: "The autopilot is driving. Press ← or → to take over.",
  recovering: "The autopilot is bringing the car back.",
  you: "You are driving.",
};

const choices = [...document.querySelectorAll("[data-display]")];
const held = new Map(); // each key or button that is down, with its side and since when
let lastWheel = 0;
let lastDisplay = null;

const screen = new Screen((view) => {
  showLink(view);
  if (view.display !== lastDisplay) screen.forget();
  lastDisplay = view.display;
  write(byId("source"), `${view.kmh.toFixed(0)} km/h`);
  write(byId("driver"), DRIVERS[view.driver]);
  byId("driver").dataset.driver = view.driver;
  for (const choice of choices) {
    const score = view.scores[choice.dataset.display];
    choice.hidden = !score;
    choice.ariaPressed = String(choice.dataset.display === view.display);
    write(choice.querySelector("output"), score?.seconds ? describe(score) : "");
  }
});
const showLink = linkControls(screen);

function describe({ lane_rms_m, seconds, departures }) {
  return `Lane error ${lane_rms_m.toFixed(2)} m over ${seconds.toFixed(0)} s${departures ? `, out ${departures}×` : ""}`;
}

function wheel() {
  const latest = [...held.values()].at(-1);
  if (latest) return latest.side * Math.min(1, FIRST_TURN + ((1 - FIRST_TURN) * (performance.now() - latest.at)) / FULL_TURN_MS);
  const sticks = [...(navigator.getGamepads?.() ?? [])].map((pad) => pad?.axes[0] ?? 0);
  const stick = sticks.find((axis) => Math.abs(axis) > DEAD_ZONE) ?? 0;
  return (-Math.sign(stick) * Math.max(0, Math.min(1, Math.abs(stick)) - DEAD_ZONE)) / (1 - DEAD_ZONE);
}

// A turned wheel is sent again and again, because the server centres one that it does not hear of.
function steer() {
  const value = wheel();
  if (value || lastWheel) screen.send({ wheel: value });
  lastWheel = value;
  byId("wheel").style.rotate = `${-120 * value}deg`;
}

function press(name, side) {
  if (!held.has(name)) held.set(name, { side, at: performance.now() });
  steer();
}

function release(name) {
  held.delete(name);
  steer();
}

addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const choice = choices[event.key - 1];
  if (choice && !choice.hidden) choice.click();
  if (!(event.code in KEYS)) return;
  event.preventDefault(); // or the slider would move; the up and down keys still move it
  press(event.code, KEYS[event.code]);
});
addEventListener("keyup", (event) => release(event.code));
addEventListener("blur", () => held.clear());
for (const [name, side] of Object.entries({ left: 1, right: -1 })) {
  byId(name).onpointerdown = () => press(name, side);
  byId(name).onpointerup = byId(name).onpointerleave = () => release(name);
}
for (const choice of choices) choice.onclick = () => screen.send({ display: choice.dataset.display });
setInterval(steer, SEND_MS);
