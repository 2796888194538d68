// Finds a card's two outputs on the page, and keeps them live. The notebook may replace either at any time.

class Review {
  output = null; // the element around the card
  isBusy = false;
  hasActed = false;
  #model;
  #observer = new MutationObserver(() => this.#adopt());
  #slots;
  #slot = null;

  constructor(model) {
    this.#model = model;
    this.token = model.get("token");
    this.#slots = document.getElementsByClassName(`sol-slot-${this.token}`);
    this.link = new Link(model, () => this.#standDown());
    this.comments = new Comments(this);
    this.files = new Files(this);
    this.since = new Since(this);
    this.toolbar = new Toolbar(this);
    model.on("change:card", () => {
      this.#adopt();
      this.#drawControls();
    });
    this.#observer.observe(document.body, { childList: true, subtree: true });
    this.#adopt();
  }

  get state() {
    return { drawing: 0, actions: [], rivals: [], ...this.#model.get("card") };
  }

  // The version of the work on the page. It is read from the page, so that a click names what the user sees.
  get shown() {
    return versionIn(this.output);
  }

  offers(action) {
    return this.link.isLive && this.state.actions.includes(action);
  }

  // Resolves to the kernel's result, or to null once its refusal is shown.
  async ask(action, fields, near, whileWaiting = "") {
    try {
      const onDelay = (why) => this.toolbar.say(why || whileWaiting, near);
      return await this.link.ask({ action, shown: this.shown, ...fields }, onDelay);
    } catch (refusal) {
      this.toolbar.say(refusal.message, near);
      return null;
    }
  }

  // Resolves to whether it was done.
  async act(action, fields = {}, near = null) {
    if (this.isBusy && action !== "cancel") {
      this.toolbar.say("An earlier click is still at work.", near);
      return false;
    }
    this.hasActed = true;
    this.#setBusy(true);
    const reply = await this.ask(action, fields, near, "Working on it…");
    if (reply !== null) this.toolbar.say(reply);
    this.#setBusy(false);
    return reply !== null;
  }

  #setBusy(isBusy) {
    this.isBusy = isBusy;
    this.#drawControls();
  }

  // This runs at every change to the page, so it does next to nothing while both outputs are in place.
  #adopt() {
    if (!this.link.isLive) return;
    if (!this.#slot?.isConnected) {
      this.#slot = this.#slots[0];
      if (!this.#slot) return;
      this.#slot.replaceChildren(this.toolbar.element);
    }
    const area = this.#slot.closest(".jp-OutputArea") ?? document;
    let output = this.output?.isConnected ? this.output : area.querySelector(`.sol-of-${this.token}`);
    if (!output) {
      this.output = null; // no click may act on a card that is gone
      return;
    }
    // A card that an earlier widget has dressed, before its notebook was reconnected, is replaced too.
    const isAnothers = output !== this.output && output.classList.contains("sol-dressed");
    if (this.state.html && (isAnothers || Number(classAfter(output, "sol-drawing-")) < this.state.drawing)) {
      if (!this.output) this.since.assumeSeen(versionIn(output));
      const present = fragment(this.state.html).firstElementChild;
      output.replaceWith(present);
      output = present;
    }
    if (output === this.output) return;
    this.output = output;
    output.classList.add("sol-dressed");
    this.files.listenTo(output);
    this.comments.listenTo(output);
    this.files.dress();
    this.since.notice();
    this.#drawControls();
  }

  #drawControls() {
    this.output?.classList.toggle("sol-live", this.link.isLive);
    for (const action of ["correct", "drop", "edit"]) {
      this.output?.classList.toggle(`sol-can-${action}`, this.offers(action));
    }
    this.comments.draw();
    this.toolbar.draw();
  }

  #standDown() {
    this.#observer.disconnect();
    this.#drawControls();
    const notice = make("div", "sol-status sol-ui", "Not live. This card may be out of date.");
    this.output?.prepend(notice);
  }
}

function versionIn(output) {
  return classAfter(output?.querySelector(".sol-card"), "sol-shows-");
}

export default {
  initialize({ model }) {
    const review = new Review(model);
    return () => review.link.lose();
  },

  // Only where the kernel displays the widget itself.
  render({ model, el }) {
    el.append(make("div", `sol-slot-${model.get("token")}`));
  },
};
