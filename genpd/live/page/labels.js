// Labels that get worse at once and better only after a while, so that none flashes and none flatters.

const HOLD_MS = 600;
const AGE_REFRESH_MS = 340;
const AGE_STEP_MS = 10; // an age that has grown by this much is shown at once
const TONES = ["cut", "warning", "predicted", "delayed", "live"]; // the gravest first

/** Remembers each key for HOLD_MS after it was last added. */
export class Recent {
  #entries = new Map();

  add(key, now, value = key) {
    this.#entries.set(key, { value, at: now });
    return this.expire(now);
  }

  expire(now) {
    for (const [known, { at }] of this.#entries) if (now - at > HOLD_MS) this.#entries.delete(known);
    return this;
  }

  has(key) {
    return this.#entries.has(key);
  }

  values() {
    return [...this.#entries.values()].map(({ value }) => value);
  }
}

export class Label {
  #words = new Recent();
  #tones = new Recent();
  #ages = new Recent();
  #age = { text: "", ms: 0, at: -Infinity, word: "" };

  /** Return {word, tone, age} for a panel's header, `lagMs` after the time that it depicts. */
  update(panel, { now, lagMs, isLost, limitMs }) {
    const isCut = isLost || panel.is_cut || !panel.bytes;
    const isHeld = !isCut && !panel.is_prediction && !panel.fault;
    const state = isLost ? "stale" : panel.state;
    const words = this.#words.add(state === "stale" && isHeld ? "delayed" : state, now);
    // Real frames and guesses in turn are neither.
    const isStale = words.has("stale") || (words.has("delayed") && words.has("predicted"));
    const word = isStale ? "stale" : TONES.find((one) => words.has(one));

    const ageMs = panel.age_ms + lagMs;
    const isWorrying = isStale || panel.fault || ageMs > limitMs;
    this.#tones.add(isCut ? "cut" : isWorrying ? "warning" : word, now);
    const tone = TONES.find((one) => this.#tones.has(one));

    const peakMs = Math.max(...this.#ages.add(now, now, ageMs).values());
    if (now - this.#age.at > AGE_REFRESH_MS || peakMs > this.#age.ms + AGE_STEP_MS || word !== this.#age.word) {
      const kind = word === "stale" && panel.is_prediction ? "guess, " : "";
      const text = panel.bytes ? `${kind}age ${panel.is_delay_known ? "" : "at least "}${duration(peakMs)}` : "no video";
      this.#age = { text, ms: peakMs, at: now, word };
    }
    return { word, tone, age: this.#age.text };
  }
}

function duration(ms) {
  return ms < 1000 ? `${Math.ceil(ms)} ms` : `${(Math.ceil(ms / 100) / 10).toFixed(1)} s`;
}
