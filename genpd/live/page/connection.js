// Asks the server for one view at a time, and knows how old the last one is by now.

const SILENCE_MS = 5000; // a connection that is silent for this long is replaced
const RETRY_MS = 500;
const LENGTH_BYTES = 4;

export class Connection {
  #socket = null;
  #askedAt = 0;
  #onView;

  /** `onView(header, pictures, renderedAt)` gets each view, and the time that it depicts on performance.now(). */
  constructor(onView) {
    this.#onView = onView;
    this.#connect();
    setInterval(() => this.#socket && performance.now() - this.#askedAt > SILENCE_MS && this.#reconnect(), RETRY_MS);
  }

  get isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  /** Send a control to the page's `obey`. Without a connection it is dropped, never queued. */
  send(control) {
    if (this.isOpen) this.#socket.send(JSON.stringify(control));
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(new URL(`views${location.search}`, location.href.replace("http", "ws"))));
    this.#askedAt = performance.now();
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.#ask();
    socket.onclose = () => socket === this.#socket && this.#reconnect();
    socket.onmessage = async ({ data }) => {
      const { header, pictures } = await unpack(data);
      if (socket !== this.#socket) return;
      // The whole round trip is counted as the way back, so no age is understated and the two clocks need not agree.
      this.#onView(header, pictures, this.#askedAt + header.held_ms - header.lag_ms);
      this.#ask();
    };
  }

  #reconnect() {
    this.#socket.close();
    this.#socket = null;
    setTimeout(() => this.#connect(), RETRY_MS);
  }

  #ask() {
    this.#askedAt = performance.now();
    this.#socket.send("next");
  }
}

async function unpack(data) {
  let offset = LENGTH_BYTES;
  const take = (bytes) => data.slice(offset, (offset += bytes));
  const header = JSON.parse(new TextDecoder().decode(take(new DataView(data).getUint32(0))));
  const decode = ({ bytes }) => bytes && createImageBitmap(new Blob([take(bytes)], { type: "image/jpeg" }));
  return { header, pictures: await Promise.all(header.panels.map(decode)) };
}
