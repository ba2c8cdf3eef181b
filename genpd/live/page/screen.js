// The part that every page has: pictures with their labels in <main>, #alert, #notes and #veil.

import { Connection } from "./connection.js";
import { Label, Recent } from "./labels.js";

const PATIENCE_MS = 300; // a view that is older than this is stale, whatever the server said of it
const HANG_MS = 500;
const REFRESH_MS = 50;

export const byId = (id) => document.getElementById(id);

/** Everything from the server is set as text. Unchanged text is left alone, so that an alert is announced once. */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export class Screen {
  view = null; // the header of the pictures on screen
  #renderedAt = 0;
  #panels = [];
  #alerts = new Recent();
  #heartbeat = null;
  #connection;

  /** `onView(view)` is called for each view, after its pictures and labels are in place. */
  constructor(onView) {
    this.#connection = new Connection((view, pictures, renderedAt) => {
      this.view = view;
      this.#renderedAt = renderedAt;
      this.#layOut(view.panels.length);
      this.#panels.forEach(({ figure }, index) => draw(figure.querySelector("canvas"), pictures[index]));
      onView(view);
      this.#label();
    });
    setInterval(() => this.#label(), REFRESH_MS);
    document.addEventListener("visibilitychange", () => this.#label());
  }

  /** The server's clock, in seconds. */
  get nowS() {
    return this.view.time_s + (performance.now() - this.#renderedAt) / 1000;
  }

  send(control) {
    this.#connection.send(control);
  }

  /** Start the labels afresh, for pictures of another kind. */
  forget() {
    for (const panel of this.#panels) panel.label = new Label();
  }

  #layOut(count) {
    if (count === this.#panels.length) return;
    this.#panels = Array.from({ length: count }, () => ({ figure: newFigure(), label: new Label() }));
    const main = document.querySelector("main");
    main.replaceChildren(...this.#panels.map(({ figure }) => figure));
    main.dataset.panels = count;
  }

  #label() {
    this.#keepVeilUp();
    if (!this.view) return;
    const { isOpen } = this.#connection;
    const now = performance.now();
    const lagMs = now - this.#renderedAt;
    const moment = { now, lagMs, isLost: !isOpen || lagMs > PATIENCE_MS, limitMs: this.view.alert_ms ?? Infinity };
    const tones = this.view.panels.map((panel, index) => {
      const { figure, label } = this.#panels[index];
      const { word, tone, age } = label.update(panel, moment);
      Object.assign(figure.dataset, { state: word === "delayed" ? "stale" : word, tone });
      write(figure.querySelector(".name"), panel.name);
      write(figure.querySelector(".state"), word.toUpperCase());
      write(figure.querySelector(".age"), age);
      return tone;
    });
    this.#alert(moment, isOpen);
    document.body.dataset.tone = tones.includes("cut") ? "cut" : byId("alert").textContent ? "warning" : "calm";
    for (const control of document.querySelectorAll("button, input")) control.ariaDisabled = String(!isOpen);
    write(byId("notes"), this.view.notes.join(" "));
  }

  #alert({ now, lagMs, isLost, limitMs }, isOpen) {
    const { panels, alerts } = this.view;
    const silence = isOpen ? "This page is not keeping up" : "The connection to genpd is lost";
    const isLate = panels.some((panel) => !panel.is_cut && panel.age_ms + lagMs > limitMs);
    const texts = isLost
      ? [`${silence}. These pictures are old.`]
      : [...alerts, ...panels.map(({ fault }) => fault), isLate && `The delay is above ${limitMs} ms.`];
    // A fault whose figures run on is one alert; those that name a camera are several.
    const key = (text) => (alerts.includes(text) ? text : text.replace(/[\d.]/g, ""));
    texts.forEach((text, place) => text && this.#alerts.add(key(text), now, { text, place: isLost ? -1 : place }));
    const held = this.#alerts.expire(now).values().sort((one, other) => one.place - other.place);
    write(byId("alert"), held.map(({ text }) => text).join(" "));
  }

  // The browser runs this animation without the script, so the veil falls even if the page itself hangs.
  #keepVeilUp() {
    const earlier = this.#heartbeat;
    this.#heartbeat = byId("veil").animate({ opacity: [0, 0, 1, 1], offset: [0, 1e-4, 1.01e-4, 1] }, HANG_MS * 1e4);
    earlier?.cancel();
  }
}

function newFigure() {
  const make = (tag, className = "") => Object.assign(document.createElement(tag), { className });
  const [figure, caption] = [make("figure"), make("figcaption")];
  caption.append(make("span", "name"), make("b", "state"), make("span", "age"));
  figure.append(caption, make("canvas"));
  return figure;
}

function draw(canvas, picture) {
  const context = canvas.getContext("2d", { alpha: false });
  if (!picture) return context.clearRect(0, 0, canvas.width, canvas.height);
  if (canvas.width !== picture.width) canvas.width = picture.width;
  if (canvas.height !== picture.height) canvas.height = picture.height;
  context.drawImage(picture, 0, 0);
  picture.close();
}
