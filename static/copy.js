// Copy buttons. Over plain http there is no clipboard API, so the older command is used, and at worst the text is selected.

function copyByCommand(text, button) {
  const box = document.createElement("textarea");
  box.className = "unseen";
  box.readOnly = true;
  box.value = text;
  button.after(box);
  box.select();
  const copied = document.execCommand("copy");
  box.remove();
  button.focus({ preventScroll: true });
  return copied;
}

// The text is a promise because Safari allows a write only if it begins within the click.
async function copy(pending, button) {
  try {
    const blob = pending.then((text) => new Blob([text], { type: "text/plain" }));
    blob.catch(() => {});
    await navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]);
    return true;
  } catch {
    return copyByCommand(await pending, button);
  }
}

on("click", "[data-copy]", async (button) => {
  const source = $("pre code, input, .prose, .said", button.closest(".block, .card, .copyable, article")) ?? button;
  const lines = [...source.querySelectorAll(".line")];
  const shown = source.value ?? (lines.length ? lines.map((line) => line.textContent.replace(/\n$/, "")).join("\n") : source.textContent);
  const stored = button.dataset.copy && request(button.dataset.copy).then(async (reply) => (await reply?.text()) ?? shown);
  if (await copy(stored || Promise.resolve(shown), button)) {
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), 1500);
    announce("Copied");
  } else if (source.select) source.select();
  else {
    source.closest("details")?.setAttribute("open", "");
    getSelection().selectAllChildren(source);
  }
});

on("focusin", ".copyable input", (field) => field.select());
