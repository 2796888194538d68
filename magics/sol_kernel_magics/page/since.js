// What changed since the version that the user last saw: one that was on the screen, in a tab that was in front.

class Since {
  element = make("div", "sol-since-seen sol-needs-kernel");
  #review;
  #seen = "";
  #seenBefore = "";
  #offered = "";
  #isOnScreen = false;
  #observer = new IntersectionObserver((entries) => {
    this.#isOnScreen = entries.at(-1).isIntersecting;
    this.#look();
  });

  constructor(review) {
    this.#review = review;
    document.addEventListener("visibilitychange", () => this.#look());
  }

  // For each new drawing.
  notice() {
    this.#observer.disconnect();
    this.#isOnScreen = false;
    this.#observer.observe(this.#review.output);
    this.#offer();
  }

  // A reloaded page holds the card as it was saved, which is the last that the user can have seen.
  assumeSeen(version) {
    this.#seen ||= version;
  }

  #look() {
    const { shown } = this.#review;
    if (!this.#isOnScreen || document.hidden || !shown || shown === this.#seen) return;
    this.#seenBefore = this.#seen;
    this.#seen = shown;
    if (this.#review.hasActed) this.#tellTheKernel(shown);
  }

  // So that %verdict accepts the work that a click here led to. If it fails, %verdict only asks for %evidence first.
  #tellTheKernel(shown) {
    const ignore = () => {};
    this.#review.link.ask({ action: "seen", shown }, ignore).catch(ignore);
  }

  #offer() {
    const { shown } = this.#review;
    if (!shown || shown === this.#offered) return;
    this.#offered = shown;
    const version = shown === this.#seen ? this.#seenBefore : this.#seen;
    this.element.replaceChildren();
    if (!version) return;
    const fold = make("details", "");
    const body = make("div", "sol-body");
    fold.append(make("summary", "", "What changed since you last looked"), body);
    fold.ontoggle = async () => {
      if (!fold.open || body.hasChildNodes()) return;
      const html = await this.#review.ask("since", { version }, fold);
      if (html !== null) body.replaceChildren(fragment(html));
    };
    this.element.append(fold);
  }
}
