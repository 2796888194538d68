// Makes elements. Text is only ever set through textContent and value, apart from `fragment`.

function make(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function button(label, className, onClick) {
  const element = make("button", className, label);
  element.type = "button";
  element.onclick = (event) => {
    event.preventDefault(); // inside a summary, a click would also fold the file
    onClick();
  };
  return element;
}

function textBox(className, label, value = "") {
  const box = make("textarea", className);
  box.setAttribute("aria-label", label);
  box.dataset.lmSuppressShortcuts = "true"; // or Shift+Enter would run the cell again
  box.value = value;
  const fit = () => (box.rows = Math.min(12, Math.max(2, box.value.split("\n").length)));
  box.addEventListener("input", fit);
  fit();
  return box;
}

// The one place where markup is parsed. It takes only what the kernel has drawn, and so escaped.
function fragment(kernelHtml) {
  const template = document.createElement("template");
  template.innerHTML = kernelHtml;
  return template.content;
}

// The rest of the element's class that begins with `prefix`, or "".
function classAfter(element, prefix) {
  const found = [...(element?.classList ?? [])].find((name) => name.startsWith(prefix));
  return found?.slice(prefix.length) ?? "";
}

// The notebook takes the focus as a click ends, so this waits for that.
function focusSoon(element) {
  setTimeout(() => element.focus({ preventScroll: true }));
}
