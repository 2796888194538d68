// Requests to the kernel, and whether it is still the one that drew the card.

const PATIENCE_MS = 700;
const NOT_LIVE =
  "This card is not live: the kernel that drew it has stopped, or has let go of it. %evidence ID draws a live one.";
const GONE_STATUSES = ["restarting", "autorestarting", "terminating", "dead"];

class Link {
  isLive = true;
  #model;
  #onLoss;
  #kernel; // JupyterLab's connection. Other front ends do not offer one.
  #waiting = new Map();

  constructor(model, onLoss) {
    this.#model = model;
    this.#onLoss = onLoss;
    this.#kernel = model.widget_manager?.kernel;
    model.on("msg:custom", (reply) => this.#receive(reply));
    model.on("comm_live_update", () => this.lose());
    model.on("comm:close", () => this.lose());
    this.#kernel?.disposed?.connect(() => this.lose());
    this.#kernel?.statusChanged?.connect((_, status) => {
      if (GONE_STATUSES.includes(status)) this.lose();
    });
  }

  // Resolves to the kernel's result, or rejects with its refusal. `onDelay` is told why nothing has happened yet.
  ask(fields, onDelay) {
    if (!this.isLive) return Promise.reject(new Error(NOT_LIVE));
    const request = { ...fields, id: uniqueId(), token: this.#model.get("token") };
    return new Promise((resolve, reject) => {
      const isExpress = this.#sendExpress(request);
      if (!isExpress) this.#model.send(request);
      const timer = setTimeout(() => {
        if (isExpress) this.#model.send(request); // a server may let only the standard messages through
        onDelay(this.#whyDelayed());
      }, PATIENCE_MS);
      this.#waiting.set(request.id, { resolve, reject, timer, onDelay });
    });
  }

  lose() {
    if (!this.isLive) return;
    this.isLive = false;
    for (const { reject, timer } of this.#waiting.values()) {
      clearTimeout(timer);
      reject(new Error("The kernel stopped before it answered."));
    }
    this.#waiting.clear();
    this.#onLoss();
  }

  // The control channel does not wait for a running cell. See express.py.
  #sendExpress(request) {
    const type = this.#model.get("express");
    if (!type || !this.#kernel?.sendControlMessage) return false;
    const header = {
      msg_id: request.id,
      msg_type: type,
      session: this.#kernel.clientId,
      username: this.#kernel.username,
      date: new Date().toISOString(),
      version: "5.3",
    };
    const message = { channel: "control", header, parent_header: {}, metadata: {}, content: request, buffers: [] };
    this.#kernel.sendControlMessage(message);
    return true;
  }

  #whyDelayed() {
    if ((this.#kernel?.connectionStatus ?? "connected") !== "connected") {
      return "The kernel cannot be reached. This click is queued, and acts when the connection is back.";
    }
    return "The kernel is busy. This click is queued, and acts when the running cell ends or you interrupt it.";
  }

  #receive(reply) {
    const waiting = this.#waiting.get(reply.id);
    if (!waiting) return; // another page asked
    clearTimeout(waiting.timer);
    if (reply.heard) return waiting.onDelay("");
    this.#waiting.delete(reply.id);
    if ("refusal" in reply) waiting.reject(new Error(reply.refusal));
    else waiting.resolve(reply.result);
  }
}

// Not crypto.randomUUID, which a page served over plain HTTP lacks.
function uniqueId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
