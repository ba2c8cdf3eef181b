// The running plot of both errors.

const SERIES = ["delayed", "predicted"];
const WINDOW_S = 20;
const TICK_S = 5;
const GAP_S = 1; // no line is drawn across a time without scores
const MARGIN = { left: 34, right: 22, top: 12, bottom: 22 };

export class ErrorPlot {
  #canvas;
  #scores = [];

  constructor(canvas) {
    this.#canvas = canvas;
  }

  /** Take in {time_s, delayed, predicted}, which may repeat the last one. */
  add(score) {
    this.#scores = this.#scores.filter(({ time_s }) => time_s < score.time_s && time_s > score.time_s - WINDOW_S);
    this.#scores.push(score);
  }

  /** Draw the window that ends at `nowS`, and return each series' mean in it. */
  draw(nowS) {
    const scores = this.#scores.filter(({ time_s }) => time_s > nowS - WINDOW_S);
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    this.#canvas.width = width * devicePixelRatio;
    this.#canvas.height = height * devicePixelRatio;
    const context = this.#canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);

    const top = 4 * Math.ceil(Math.max(1, ...scores.flatMap((score) => SERIES.map((name) => score[name]))) / 4);
    const x = (timeS) => width - MARGIN.right - ((nowS - timeS) / WINDOW_S) * (width - MARGIN.left - MARGIN.right);
    const y = (error) => height - MARGIN.bottom - (error / top) * (height - MARGIN.top - MARGIN.bottom);

    context.font = "12px system-ui, sans-serif";
    context.textAlign = "center";
    context.fillStyle = getComputedStyle(this.#canvas).color;
    for (let agoS = 0; agoS <= WINDOW_S; agoS += TICK_S) {
      context.fillText(agoS ? `-${agoS} s` : "now", x(nowS - agoS), height - 4);
    }
    for (const error of [0, top / 2, top]) {
      context.fillText(error, MARGIN.left / 2, y(error) + 4);
      context.fillRect(MARGIN.left, y(error), x(nowS) - MARGIN.left, 0.3);
    }

    context.lineWidth = 2;
    context.lineJoin = "round";
    for (const name of SERIES) {
      context.strokeStyle = getComputedStyle(document.querySelector(`#legend .${name}`)).color;
      context.beginPath();
      scores.forEach((score, index) => {
        const isJoined = index > 0 && score.time_s - scores[index - 1].time_s < GAP_S;
        context[isJoined ? "lineTo" : "moveTo"](x(score.time_s), y(score[name]));
      });
      context.stroke();
    }
    const mean = (name) => scores.reduce((sum, score) => sum + score[name], 0) / scores.length;
    return Object.fromEntries(SERIES.map((name) => [name, mean(name)]));
  }
}
