// What the user types: comments and edits under lines of the diff, and a general correction.
// It lives here and not in the card, so a redraw loses nothing. The tab's storage carries it over a reload.

class Comments {
  tray = make("div", "sol-tray"); // holds the notes whose line is not on the page
  general;
  #review;
  #storageKey;
  #notes = new Map(); // to the element of each
  #typingIn = null;

  constructor(review) {
    this.#review = review;
    this.#storageKey = `sol-kernel:${review.token}`;
    const stored = this.#stored();
    this.general = textBox("sol-notes", "Correction", stored.general);
    this.general.placeholder = "A correction. Click a line of the diff to comment on it, or to edit it.";
    this.general.addEventListener("input", () => this.#store());
    for (const note of stored.notes) this.#notes.set(note, this.#elementFor(note));
  }

  listenTo(output) {
    output.addEventListener("click", (event) => {
      const row = event.target.closest(".sol-line");
      const isSelecting = String(getSelection()) !== "";
      if (!row || isSelecting) return;
      if (this.#review.offers("correct")) this.#open(row, "comment", "");
      else if (this.#review.offers("edit")) this.#openEditor(row);
    });
  }

  // Puts each note under its line. On other work, a line counts as the same only if its number and text are.
  place() {
    const { output, shown } = this.#review;
    const rows = this.#notes.size && output ? [...output.querySelectorAll(".sol-line")] : [];
    for (const [note, element] of this.#notes) {
      if (output?.contains(element)) continue;
      const same = rows.filter((row) => row.title === note.title && (note.shown === shown || codeOf(row) === note.code));
      const row = same.find((candidate) => isInFile(candidate) === note.inFile) ?? same[0];
      if (row) {
        note.shown = shown;
        putUnder(row, element);
      } else if (!this.tray.contains(element)) {
        this.tray.append(element);
      }
    }
    if (this.#typingIn?.isConnected && document.activeElement === document.body) {
      this.#typingIn.focus({ preventScroll: true });
    }
  }

  draw() {
    this.general.hidden = !this.#review.offers("correct") && !this.general.value;
  }

  // Such as "2 unsent comments", or "".
  unsent() {
    const comments = this.#written().length + (this.general.value.trim() ? 1 : 0);
    const edits = [...this.#notes.keys()].filter((note) => note.kind === "edit" && note.text !== note.original);
    return [counted(comments, "unsent comment"), counted(edits.length, "unsaved edit")].filter(Boolean).join(" and ");
  }

  // Sends them as one correction. They are cleared only once the kernel has taken it.
  async send(near) {
    const sent = new Map(this.#written().map((note) => [note, note.text]));
    const general = this.general.value;
    const lines = [...sent.keys()].map((note) => `${this.#placeInWords(note)}: ${note.text.trim()}`);
    const text = [general.trim(), ...lines].filter(Boolean).join("\n");
    if (!text) {
      this.#review.toolbar.say("Write a correction first, or click a line to comment on it.", near);
      if (!near) this.general.focus();
      return;
    }
    if (!(await this.#review.act("correct", { text }, near))) return;
    if (this.general.value === general) this.general.value = "";
    for (const note of [...this.#notes.keys()]) {
      const isBlank = note.kind === "comment" && !note.text.trim();
      if (isBlank || sent.get(note) === note.text) this.#remove(note);
    }
    this.#store();
    this.draw();
  }

  #written() {
    return [...this.#notes.keys()].filter((note) => note.kind === "comment" && note.text.trim());
  }

  #placeInWords(note) {
    const { path, line } = placeOf(note.title);
    const place = line < 0 ? `${path}, deleted line ${-line}` : note.title;
    return note.shown === this.#review.shown ? place : `${place} (of an earlier version)`;
  }

  #open(row, kind, text) {
    const { shown } = this.#review;
    const isHere = (note) => note.kind === kind && note.title === row.title && note.shown === shown;
    let note = [...this.#notes.keys()].find(isHere);
    if (!note) {
      note = { kind, title: row.title, code: codeOf(row), shown, text, original: text };
      this.#notes.set(note, this.#elementFor(note));
    }
    note.inFile = isInFile(row);
    const element = this.#notes.get(note);
    putUnder(row, element);
    focusSoon(element.querySelector("textarea"));
  }

  async #openEditor(row) {
    const place = placeOf(row.title);
    if (place.line < 0) return;
    const text = await this.#review.ask("line", place, wholeRow(row));
    if (text !== null && row.isConnected) this.#open(row, "edit", text);
  }

  async #editInstead(note, element) {
    const rows = [...this.#review.output.querySelectorAll(".sol-line")];
    const above = (row) => row.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_FOLLOWING;
    await this.#openEditor(rows.findLast((row) => row.title === note.title && above(row)));
    if (!note.text.trim()) this.#remove(note);
  }

  async #saveEdit(note, element) {
    const fields = { ...placeOf(note.title), text: note.text, shown: note.shown };
    if (await this.#review.act("edit", fields, element)) this.#remove(note);
  }

  #elementFor(note) {
    const element = make("div", `sol-note sol-ui sol-${note.kind}`);
    const { path, line } = placeOf(note.title);
    const what = note.kind === "edit" ? "Edit" : "Comment on";
    const label = `${what} ${line < 0 ? "deleted " : ""}line ${Math.abs(line)}`;
    const box = textBox("sol-text", label, note.text);
    box.spellcheck = note.kind === "comment";
    box.addEventListener("input", () => {
      note.text = box.value;
      this.#store();
    });
    box.addEventListener("focus", () => (this.#typingIn = box));
    box.addEventListener("blur", () => setTimeout(() => this.#noteBlur(box)));

    const row = make("div", "sol-row");
    if (note.kind === "edit") {
      row.append(button("Save and judge again", "sol-needs-edit", () => this.#saveEdit(note, element)));
    } else {
      row.append(button("Send all comments", "sol-needs-correct", () => this.send(element)));
      if (line > 0) row.append(button("Edit this line", "sol-needs-edit", () => this.#editInstead(note, element)));
    }
    row.append(button("Discard", "sol-discard", () => this.#remove(note)));
    const heading = make("div", "sol-heading", label);
    heading.append(make("span", "sol-path", path)); // seen only in the tray
    element.append(heading, box, row);
    return element;
  }

  #noteBlur(box) {
    if (this.#typingIn === box && document.activeElement !== box) this.#typingIn = null;
  }

  #remove(note) {
    this.#notes.get(note)?.remove();
    this.#notes.delete(note);
    this.#store();
  }

  #stored() {
    const nothing = { general: "", notes: [] };
    try {
      return JSON.parse(sessionStorage.getItem(this.#storageKey)) ?? nothing;
    } catch {
      return nothing; // a page may be denied storage
    }
  }

  #store() {
    const notes = [...this.#notes.keys()].filter((note) => note.text !== note.original);
    try {
      sessionStorage.setItem(this.#storageKey, JSON.stringify({ general: this.general.value, notes }));
    } catch {
      // They then last as long as the page.
    }
  }
}

// A row's title is PATH:NEW, or PATH:-OLD for a deleted line.
function placeOf(title) {
  const colon = title.lastIndexOf(":");
  return { path: title.slice(0, colon), line: Number(title.slice(colon + 1)) };
}

function codeOf(row) {
  return row.lastElementChild.textContent;
}

function isInFile(row) {
  return Boolean(row.closest(".sol-file"));
}

// In a split view, a line is half of a row.
function wholeRow(row) {
  return row.closest(".sol-file > .sol-body > *") ?? row;
}

function putUnder(row, element) {
  wholeRow(row).after(element);
}

function counted(count, noun) {
  if (!count) return "";
  return count === 1 ? `1 ${noun}` : `${count} ${noun}s`;
}
