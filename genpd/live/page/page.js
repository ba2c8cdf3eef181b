// Asks the server for one view at a time, and shows each picture together with its label.

import { ErrorPlot } from "./plot.js";

const PATIENCE_MS = 300; // a view that is older than this is stale, whatever the server said of it
const SILENCE_MS = 5000; // a connection that is silent for this long is replaced
const RETRY_MS = 500;
const REFRESH_MS = 100;
const OWN_SETTING_MS = 500; // views that were on their way must not pull the slider back
const LENGTH_BYTES = 4;

const byId = (id) => document.getElementById(id);
const figures = [byId("delayed"), byId("predicted")];
const slider = byId("delay");
const plot = new ErrorPlot(byId("plot"));

let socket;
let askedAt = 0;
let slidAt = -Infinity;
let view = null; // the header of the pictures on screen
let renderedAt = 0; // the time that they depict, on our clock

function connect() {
  const own = (socket = new WebSocket(`ws://${location.host}/views`));
  askedAt = performance.now();
  own.binaryType = "arraybuffer";
  own.onopen = ask;
  own.onmessage = async ({ data }) => {
    const { header, pictures } = await unpack(data);
    if (own === socket) show(header, pictures);
  };
  own.onclose = () => own === socket && reconnect();
}

function reconnect() {
  socket.close();
  socket = null;
  label();
  setTimeout(connect, RETRY_MS);
}

function ask() {
  askedAt = performance.now();
  socket.send("next");
}

async function unpack(data) {
  let offset = LENGTH_BYTES;
  const take = (bytes) => data.slice(offset, (offset += bytes));
  const header = JSON.parse(new TextDecoder().decode(take(new DataView(data).getUint32(0))));
  const decode = ({ bytes }) => bytes && createImageBitmap(new Blob([take(bytes)], { type: "image/jpeg" }));
  return { header, pictures: await Promise.all(header.panels.map(decode)) };
}

function show(header, pictures) {
  view = header;
  // The whole round trip is counted as the way back, so no age is understated and the two clocks need not agree.
  renderedAt = askedAt + header.held_ms - header.lag_ms;
  figures.forEach((figure, index) => draw(figure.querySelector("canvas"), pictures[index]));
  label();
  showSettings();
  if (header.score) plot.add(header.score);
  ask();
}

function draw(canvas, picture) {
  const context = canvas.getContext("2d", { alpha: false });
  if (!picture) return context.clearRect(0, 0, canvas.width, canvas.height);
  if (canvas.width !== picture.width) canvas.width = picture.width;
  if (canvas.height !== picture.height) canvas.height = picture.height;
  context.drawImage(picture, 0, 0);
  picture.close();
}

function label() {
  const isOpen = socket?.readyState === WebSocket.OPEN;
  byId("controls").disabled = !isOpen;
  if (!view) return;
  const lagMs = performance.now() - renderedAt;
  const isLost = !isOpen || lagMs > PATIENCE_MS;
  document.body.classList.toggle("lost", isLost);
  view.panels.forEach((panel, index) => {
    const figure = figures[index];
    figure.dataset.state = isLost ? "stale" : panel.state;
    write(figure.querySelector(".state"), figure.dataset.state.toUpperCase());
    write(figure.querySelector(".age"), panel.bytes ? `age ${duration(panel.age_ms + lagMs)}` : "no video");
  });
  const faults = new Set([view.trouble, ...view.panels.map((panel) => panel.fault)].filter(Boolean));
  const silence = isOpen ? "genpd is not keeping up" : "The connection to genpd is lost";
  write(byId("alert"), isLost ? `${silence}. These pictures are old.` : [...faults].join("\n"));
}

function showSettings() {
  write(byId("source"), view.source);
  write(byId("trace"), view.trace ? `Trace ${view.trace.name}: ${view.trace.mbps.toFixed(1)} Mbps` : "");
  write(byId("outage"), view.is_cut ? "Restore the link" : "Cut the link");
  byId("outage").ariaPressed = String(view.is_cut);
  write(byId("delay-text"), `${view.delay_ms} ms`);
  if (performance.now() - slidAt > OWN_SETTING_MS) {
    slider.max = Math.max(slider.max, view.delay_ms);
    slider.value = view.delay_ms;
  }
}

function refresh() {
  if (socket && performance.now() - askedAt > SILENCE_MS) reconnect();
  label();
  if (!view || document.hidden) return;
  const means = plot.draw(view.time_s + (performance.now() - renderedAt) / 1000);
  for (const [name, mean] of Object.entries(means)) write(byId(`${name}-error`), isNaN(mean) ? "" : mean.toFixed(2));
}

// Everything from the server is set as text. Unchanged text is left alone, so that an alert is announced once.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function duration(ms) {
  return ms < 1000 ? `${ms.toFixed(0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

slider.oninput = () => {
  slidAt = performance.now();
  socket.send(JSON.stringify({ delay_ms: slider.valueAsNumber }));
};
byId("outage").onclick = () => socket.send(JSON.stringify({ is_cut: !view?.is_cut }));
document.onvisibilitychange = refresh;
setInterval(refresh, REFRESH_MS);
connect();
