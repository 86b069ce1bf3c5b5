// Cards, and keeping the rest of the page in step with the conversation.

const READING_MS = 500;
let offered = { card: null, since: 0 };

function openEditor(card) {
  const editor = $("textarea", card);
  card.dataset.editing = "";
  editor.disabled = false;
  return editor;
}

const fieldKey = (card, name) => `${card.id} ${name}`;

function restoreTyping(card) {
  const code = recall(fieldKey(card, "code"));
  if (code) openEditor(card).value = code;
  $("[name=reason]", card).value ||= recall(fieldKey(card, "reason"));
}

on("click", "[data-edit]", (button) => openEditor(button.closest(".card")).focus());
on("input", ".offer :is([name=code], [name=reason])", (field) =>
  remember(fieldKey(field.closest(".card"), field.name), field.value),
);

// The next card's button may appear under the pointer between the two halves of a double click.
on("click", ".approve", (_, event) => {
  if (event.detail > 1) event.preventDefault();
});

// Enter on the checkbox would otherwise submit its form, which approves.
on("keydown", "[name=standing]", (_, event) => {
  if (event.key === "Enter") event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.shiftKey || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  const button = $(".offer .approve");
  if (button?.offsetParent && !$("dialog[open]") && !event.repeat && performance.now() - offered.since > READING_MS) button.click();
});

on("accepted", ".question", (form) => form.reset());
on("accepted", ".card", () => {
  if (matchMedia("(hover: hover)").matches && !$(".question")) text.focus({ preventScroll: true });
});

let question = null;
let lastReply;

function pageChanged() {
  const card = $("#thread .offer");
  if (card?.id !== offered.card) {
    offered = { card: card?.id, since: performance.now() };
    if (card) restoreTyping(card);
  }
  const title = `${card ? "May I run? · " : ""}${$("#title").textContent || "mayirun"}`;
  if (document.title !== title) document.title = title;
  if (location.pathname !== chatUrl && $("#thread article")) showChatAddress();
  // A new reply shows that the model server is back.
  const reply = $("#thread > .assistant:last-child")?.id;
  if (reply && reply !== lastReply) $("#model-problem button")?.click();
  lastReply = reply;
  const field = $(".question input");
  if (field && field !== question && !text.value) field.focus({ preventScroll: true });
  question = field;
}

pageChanged();
document.addEventListener("htmx:ws:after:message:incoming", pageChanged);
