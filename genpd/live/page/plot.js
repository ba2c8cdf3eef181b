// A running plot of the last seconds.

export const WINDOW_S = 20;
export const REDRAW_MS = 350;
const TICK_S = 10;
const GAP_S = 1; // no line is drawn across a time without samples
const MARGIN = { left: 34, right: 16, top: 8, bottom: 18 };

export class Plot {
  #canvas;
  #series;
  #samples = [];

  /** Each of `series` is a key of the samples, and the class of an element that has its colour. */
  constructor(canvas, series) {
    this.#canvas = canvas;
    this.#series = series;
  }

  /** Take in {time_s, ...series}, which may repeat the last one. */
  add(sample) {
    this.#samples = this.#samples.filter(({ time_s }) => time_s < sample.time_s && time_s > sample.time_s - WINDOW_S);
    this.#samples.push(sample);
  }

  /** Draw the window that ends at `nowS`, or `whyEmpty`. Returns each series' mean in it. */
  draw(nowS, whyEmpty = "") {
    const samples = this.#samples.filter(({ time_s }) => time_s > nowS - WINDOW_S);
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    this.#canvas.width = width * devicePixelRatio;
    this.#canvas.height = height * devicePixelRatio;
    const context = this.#canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);

    const top = roundUp(Math.max(1, ...samples.flatMap((sample) => this.#series.map((name) => sample[name]))));
    const x = (timeS) => width - MARGIN.right - ((nowS - timeS) / WINDOW_S) * (width - MARGIN.left - MARGIN.right);
    const y = (value) => height - MARGIN.bottom - (value / top) * (height - MARGIN.top - MARGIN.bottom);

    context.font = "12px system-ui, sans-serif";
    context.textAlign = "center";
    context.fillStyle = getComputedStyle(this.#canvas).color;
    for (let agoS = 0; agoS <= WINDOW_S; agoS += TICK_S) {
      context.fillText(agoS ? `-${agoS} s` : "now", x(nowS - agoS), height - 3);
    }
    for (const value of [0, top]) {
      context.fillText(value, MARGIN.left / 2, y(value) + 4);
      context.fillRect(MARGIN.left, y(value), x(nowS) - MARGIN.left, 0.3);
    }
    if (!samples.length) context.fillText(whyEmpty, x(nowS - WINDOW_S / 2), y(top / 2) + 4);

    context.lineWidth = 2;
    context.lineJoin = "round";
    for (const name of this.#series) {
      context.strokeStyle = getComputedStyle(document.querySelector(`footer .${name}`)).color;
      context.beginPath();
      samples.forEach((sample, index) => {
        const isJoined = index > 0 && sample.time_s - samples[index - 1].time_s < GAP_S;
        context[isJoined ? "lineTo" : "moveTo"](x(sample.time_s), y(sample[name]));
      });
      context.stroke();
    }
    const mean = (name) => samples.reduce((sum, sample) => sum + sample[name], 0) / samples.length;
    return Object.fromEntries(this.#series.map((name) => [name, mean(name)]));
  }
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return Math.ceil(value / power) * power;
}
