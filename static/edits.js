// Editing an earlier message, and the chat's options.

const editDialog = $("#edit");

on("click", "[data-rewrite]", (button) => {
  const form = $("form", editDialog);
  form.dataset.url = button.dataset.rewrite;
  form.elements.text.value = $(".said", button.closest("article")).textContent;
  openDialog(editDialog);
});

on("keydown", "#edit textarea", (box, event) => {
  if (event.key !== "Enter" || event.shiftKey || event.altKey) return;
  event.preventDefault();
  box.form.requestSubmit();
});

on("submit", "#edit form", async (form, event) => {
  event.preventDefault();
  const values = new URLSearchParams({ text: form.elements.text.value, model: $("#model").value });
  if (!(await post(form.dataset.url, values))) return;
  editDialog.close();
  startFollowing();
  text.focus();
});

on("accepted", "#open-options", () => openDialog($("#options")));
on("accepted", "#options-form", () => {
  $("#options").close();
  showChatAddress();
});

// Through fetch, so that a refusal is a sentence on this page and not a file.
on("click", "[data-download]", async (link, event) => {
  event.preventDefault();
  const reply = await request(link.href);
  if (!reply) return;
  const header = reply.headers.get("Content-Disposition");
  const name = /filename\*=UTF-8''([^;]+)/.exec(header)?.[1] ?? /filename="?([^";]+)/.exec(header)[1];
  const file = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(await reply.blob()),
    download: decodeURIComponent(name),
  });
  file.click();
  setTimeout(() => URL.revokeObjectURL(file.href), 60_000);
});

// A button that a redraw takes away would leave the keyboard at the top of the page.
let pressed = null;

on("click", "#conversation button, #controls button", (button, event) => (pressed = event.detail ? null : button));

document.addEventListener("htmx:ws:after:message:incoming", () => {
  if (!pressed || (pressed.isConnected && !pressed.disabled)) return;
  if (document.activeElement === document.body || document.activeElement === pressed) {
    const isArrow = pressed.closest(".branches");
    const target = /messages\/(\d+)/.exec(pressed.getAttribute("hx-post"))?.[1];
    ((isArrow && $(`#m${target} .branches button:enabled`)) || text).focus();
  }
  pressed = null;
});
