// The buttons below a card, the questions that they ask, and the kernel's replies.

const LABELS = {
  ship: "Ship",
  correct: "Correct",
  allow: "Allow the changed assertions",
  rethink: "Rethink",
  abandon: "Abandon",
  cancel: "Cancel",
  undo: "Undo",
  redo: "Apply again",
};
const CLOSING = ["ship", "rethink", "abandon"];

class Toolbar {
  element = make("div", "sol-buttons sol-ui mathjax_ignore");
  #review;
  #row = make("div", "sol-row");
  #question = make("div", "sol-question");
  #status = make("div", "sol-status");
  #message = make("div", "sol-message sol-ui");
  #drawn = "";

  constructor(review) {
    this.#review = review;
    this.#message.setAttribute("role", "status");
    const { tray, general } = review.comments;
    this.element.append(tray, general, this.#row, this.#question, this.#status, this.#message);
  }

  // `near` is what was clicked, if that is in the card: the buttons may be thousands of pixels below it.
  say(text, near) {
    this.#message.textContent = text;
    if (text && near?.isConnected) near.after(this.#message);
    else this.element.append(this.#message);
  }

  draw() {
    const review = this.#review;
    const { actions, can_ship: canShip, rivals } = review.state;
    const { isLive } = review.link;
    // A button that is replaced between the press and the release would lose its click.
    const look = JSON.stringify([actions, canShip, rivals, isLive, review.isBusy, review.shown]);
    if (look === this.#drawn) return;
    this.#drawn = look;

    const buttons = [];
    for (const action of Object.keys(LABELS).filter((name) => actions.includes(name))) {
      const element = button(LABELS[action], `sol-${action}`, () => this.#click(action));
      element.disabled = (review.isBusy && action !== "cancel") || (action === "ship" && !canShip);
      buttons.push(element);
    }
    for (const rival of rivals) {
      buttons.push(button(`Show ${rival.label}`, "sol-rival", () => review.act("rival", { episode: rival.id })));
    }
    if (!isLive) buttons.forEach((element) => (element.disabled = true));
    this.#row.replaceChildren(...buttons);
    this.#question.replaceChildren(); // it was about what the card showed before
    this.#status.textContent = isLive ? "" : NOT_LIVE;
  }

  #click(action) {
    const review = this.#review;
    if (action === "correct") return review.comments.send();
    const warnings = [];
    if (action === "abandon") warnings.push("Abandoned work cannot be shipped later.");
    const unsent = review.comments.unsent();
    if (unsent && CLOSING.includes(action)) warnings.push(`You have ${unsent} that the work does not include.`);
    if (!warnings.length) return review.act(action);

    const shown = review.shown;
    this.#question.replaceChildren(
      make("span", "", `${warnings.join(" ")} ${LABELS[action]} it?`),
      button(`Yes, ${action}`, "sol-yes", () => review.act(action, { shown })),
      button("Keep reviewing", "sol-no", () => this.#question.replaceChildren()),
    );
  }
}
