// Text is only ever set through textContent and value, never parsed as HTML.
function make(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function render({ model, el }) {
  const row = make("div", "sol-row");
  const notes = make("textarea", "sol-notes");
  const message = make("div", "sol-message");
  notes.placeholder = "A correction. Click a line of the diff to comment on it.";
  notes.setAttribute("aria-label", "Correction");
  notes.rows = 2;
  el.classList.add("sol-buttons", "mathjax_ignore");
  el.append(notes, row, message);

  // Read from the page, and not from the kernel: after a reload, the card stays as it was while this widget goes on.
  function shown() {
    const above = (card) => card.compareDocumentPosition(el) & Node.DOCUMENT_POSITION_FOLLOWING;
    const card = [...el.getRootNode().querySelectorAll(".sol-card")].findLast(above);
    return card?.className.match(/\bsol-shows-(\S+)/)?.[1] ?? "";
  }

  function send(action) {
    if (action === "correct" && !notes.value.trim()) return notes.focus();
    model.send({ action, text: notes.value, shown: shown() });
  }

  function draw() {
    const actions = model.get("actions");
    notes.hidden = !actions.includes("correct");
    message.textContent = model.get("message");
    row.replaceChildren(
      ...actions.map((action) => {
        const button = make("button", `sol-${action}`, action[0].toUpperCase() + action.slice(1));
        button.disabled = model.get("busy") || (action === "ship" && !model.get("can_ship"));
        button.onclick = () => send(action);
        return button;
      }),
    );
  }

  // The card is a plain output beside this widget, so that it still reads in a saved notebook.
  function comment(event) {
    const line = event.target.closest?.(`.sol-${model.get("episode")} .sol-line`);
    if (!line || notes.hidden || String(getSelection())) return;
    notes.value += `${notes.value.trim() ? "\n" : ""}${line.title}: `;
    notes.rows = Math.min(8, notes.value.split("\n").length + 1);
    setTimeout(() => notes.focus());
  }

  for (const name of ["actions", "busy", "can_ship", "message"]) model.on(`change:${name}`, draw);
  model.on("change:actions", () => {
    if (model.get("actions").includes("cancel")) notes.value = "";
  });
  document.addEventListener("click", comment);
  draw();
  return () => document.removeEventListener("click", comment);
}

export default { render };
