// Reading the diff: loading what the card leaves out, more context, the split view, the file list, and Drop.
// What the user has opened is kept here, and is put back after a redraw.

const USUAL_CONTEXT = 3;
const CONTEXT_STEP = 20;
const WHOLE_FILE = null;
const AS_DRAWN = JSON.stringify({ split: false, context: USUAL_CONTEXT });

class Files {
  #review;
  #isSplit = false;
  #wantsEverything = false;
  #choices = new Map(); // by path: { isOpen, context, readOn }
  #views = new WeakMap(); // what each file's element holds or is loading, if that is not AS_DRAWN

  constructor(review) {
    this.#review = review;
  }

  listenTo(output) {
    output.addEventListener("click", (event) => this.#click(event.target));
    output.addEventListener("toggle", (event) => this.#toggled(event.target), { capture: true }); // it does not bubble
  }

  dress({ isWhole = false } = {}) {
    const files = this.#all();
    files[0]?.before(this.#viewBar(isWhole), this.#review.since.element);
    const unfolded = this.#review.output.querySelector(".sol-unfolded-files");
    unfolded?.append(button("Load these files", "sol-ui sol-needs-kernel", () => this.#loadEverything(unfolded)));
    for (const file of files) {
      file.querySelector("summary").append(this.#controlsOf(file));
      file.open = this.#choiceFor(file).isOpen ?? file.open;
      this.#update(file);
    }
    this.#review.comments.place();
    if (this.#wantsEverything && !isWhole && this.#review.shown) this.#loadEverything();
  }

  #all() {
    return [...this.#review.output.querySelectorAll(".sol-file")];
  }

  #choiceFor(file) {
    if (!this.#choices.has(file.title)) this.#choices.set(file.title, { context: USUAL_CONTEXT, readOn: false });
    return this.#choices.get(file.title);
  }

  #viewBar(isWhole) {
    const bar = make("div", "sol-row sol-ui sol-needs-kernel");
    const label = () => (this.#isSplit ? "Unified view" : "Split view");
    const toggle = button(label(), "sol-split", () => {
      this.#isSplit = !this.#isSplit;
      toggle.textContent = label();
      this.#all().forEach((file) => this.#update(file));
    });
    bar.append(toggle);
    if (!isWhole) bar.append(button("Load everything", "sol-everything", () => this.#loadEverything(bar)));
    return bar;
  }

  #controlsOf(file) {
    const controls = make("span", "sol-file-controls sol-ui sol-needs-kernel");
    const summary = file.querySelector("summary");
    const whole = button("Whole file", "sol-whole", () => {
      const choice = this.#choiceFor(file);
      this.#setContext(file, choice.context === WHOLE_FILE ? USUAL_CONTEXT : WHOLE_FILE);
    });
    const drop = button("Drop", "sol-drop sol-needs-drop", () => this.#review.act("drop", { path: file.title }, summary));
    drop.title = "Leave this file as it was, and judge the rest again";
    controls.append(whole, drop);
    return controls;
  }

  #click(target) {
    const file = target.closest(".sol-file");
    const listed = target.closest(".sol-listed");
    if (listed) this.#jumpTo(listed.title);
    if (!this.#review.link.isLive) return;
    const more = target.closest(".sol-more");
    if (more && file) {
      this.#choiceFor(file).readOn = true;
      this.#loadRest(file);
    } else if (more?.closest(".sol-steps")) {
      this.#loadSteps(more);
    } else if (file && target.closest(".sol-hunk")) {
      const { context } = this.#choiceFor(file);
      if (context !== WHOLE_FILE) this.#setContext(file, context + CONTEXT_STEP);
    } else if (file && target.closest("summary") && !target.closest("button")) {
      this.#choiceFor(file).isOpen = !file.open; // the browser is about to flip it
    }
  }

  #toggled(file) {
    if (file.matches(".sol-file") && file.querySelector(".sol-whole")) this.#update(file);
  }

  #jumpTo(path) {
    const file = this.#all().find((candidate) => candidate.title === path);
    if (!file) return;
    this.#open(file);
    setTimeout(() => file.scrollIntoView({ block: "start" })); // after the notebook has scrolled to the clicked cell
  }

  #open(file) {
    this.#choiceFor(file).isOpen = true;
    file.open = true;
    this.#update(file);
  }

  #setContext(file, context) {
    this.#choiceFor(file).context = context;
    this.#open(file);
  }

  #viewFor(file) {
    return { split: this.#isSplit, context: this.#choiceFor(file).context };
  }

  // Loads an open file if the card cut it, or if it is not in the chosen view.
  async #update(file) {
    const view = this.#viewFor(file);
    file.querySelector(".sol-whole").textContent = view.context === WHOLE_FILE ? "Changes only" : "Whole file";
    if (!file.open || !this.#review.link.isLive) return;
    const body = file.querySelector(".sol-body");
    const wanted = JSON.stringify(view);
    const isCut = Boolean(body.querySelector(".sol-more"));
    const held = this.#views.get(file) ?? (isCut ? null : AS_DRAWN);
    if (wanted !== held) {
      this.#views.set(file, wanted);
      const html = await this.#page(file, view, 0);
      if (this.#views.get(file) !== wanted) return; // the user chose another view meanwhile
      if (html === null) return void this.#views.delete(file);
      body.replaceChildren(fragment(html));
      this.#loaded(file);
    }
    if (this.#choiceFor(file).readOn) this.#loadRest(file);
  }

  async #loadRest(file) {
    const more = file.querySelector(".sol-more");
    if (!more || more.classList.contains("sol-loading")) return;
    more.classList.add("sol-loading");
    const html = await this.#page(file, this.#viewFor(file), Number(more.title));
    more.classList.remove("sol-loading");
    if (html === null || !more.isConnected) return;
    more.replaceWith(fragment(html));
    this.#loaded(file);
  }

  #page(file, view, start) {
    return this.#review.ask("file", { path: file.title, ...view, start }, file.querySelector("summary"));
  }

  #loaded(file) {
    file.querySelector("summary > i")?.remove(); // it counts what the saved card leaves out
    this.#review.comments.place();
  }

  async #loadSteps(more) {
    const body = more.closest(".sol-body");
    const html = await this.#review.ask("steps", {}, more);
    if (html !== null) body.replaceChildren(fragment(html));
  }

  async #loadEverything(near) {
    const card = this.#review.output.querySelector(".sol-card");
    const html = await this.#review.ask("whole", {}, near, "Loading…");
    if (html === null || !card.isConnected) return;
    if (!this.#wantsEverything) this.#choices.forEach((choice) => (choice.isOpen = true));
    this.#wantsEverything = true;
    card.replaceWith(fragment(html));
    this.dress({ isWhole: true });
  }
}
