// Cards, and keeping the rest of the page in step with the conversation.

const READING_MS = 500;
let offered = { card: null, since: 0 };

function fitEditor(editor) {
  editor.style.height = "auto";
  editor.style.height = `${editor.scrollHeight + 2}px`;
}

function openEditor(card, code) {
  const editor = $("textarea", card);
  showCell(false);
  card.dataset.editing = "";
  editor.disabled = false;
  editor.value = code ?? editor.defaultValue;
  fitEditor(editor);
  return editor;
}

function closeEditor(card) {
  delete card.dataset.editing;
  $("textarea", card).disabled = true;
  remember(fieldKey(card, "code"), "");
}

function mayDropEdit() {
  const editor = $(".offer[data-editing] textarea");
  return !editor || editor.value === editor.defaultValue || confirm("Throw away your changes to the code?");
}

// Each of these ends the card, or its editor.
addEventListener(
  "click",
  (event) => {
    const ends = ".offer :is(.cancel, [data-post], [data-revert]), #stop, [hx-post$='/regenerate'], [data-rewrite], #open-cell, [data-revise]";
    if (event.target.closest?.(ends) && !mayDropEdit()) ignore(event);
  },
  true,
);

const fieldKey = (card, name) => `${card.id} ${name}`;

function restoreTyping(card) {
  const code = recall(fieldKey(card, "code"));
  if (code) openEditor(card, code);
  $("[name=reason]", card).value ||= recall(fieldKey(card, "reason"));
}

on("click", "[data-edit]", (button) => openEditor(button.closest(".card")).focus());
on("input", ".offer :is([name=code], [name=reason])", (field) =>
  remember(fieldKey(field.closest(".card"), field.name), field.value),
);

on("input", ".offer textarea", fitEditor);

on("click", "[data-revert]", (button) => {
  const card = button.closest(".card");
  closeEditor(card);
  $("[data-edit]", card).focus();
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
on("accepted", "#thread .card", () => {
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
  setTitle(`${card ? "May I run? · " : ""}${$("#title").textContent || "mayirun"}`);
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

// An Undo or Redo that cannot be whole is answered with a question.
const undoQuestion = $("#undo-question");

new MutationObserver(() => undoQuestion.open || openDialog(undoQuestion)).observe(undoQuestion, { childList: true });
on("accepted", "#undo-question form", () => undoQuestion.close());
