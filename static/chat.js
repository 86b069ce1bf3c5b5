// The chat page: the composer, cards, attachments and scrolling. Loaded after page.js, whose helpers it uses.
"use strict";

const composer = $("#composer");
const text = $("#text");
const scroller = $("#scroller");
const chatUrl = composer.dataset.url;

// The composer

// What is being typed outlives a reload. If storage is full or off, the text is still in its box.
function remember(key, value) {
  try {
    if (value) sessionStorage.setItem(key, value);
    else sessionStorage.removeItem(key);
  } catch {}
}

function recall(key) {
  try {
    return sessionStorage.getItem(key) ?? "";
  } catch {
    return "";
  }
}

const draftKey = () => `draft ${location.pathname}`;

function textChanged() {
  text.style.height = "auto";
  text.style.height = `${text.scrollHeight}px`;
  remember(draftKey(), text.value);
}

text.value ||= recall(draftKey());
textChanged();
text.addEventListener("input", textChanged);

text.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.altKey) return;
  event.preventDefault();
  composer.requestSubmit();
});

let sent = "";
let sendAfterUploads = false;

document.addEventListener(
  "submit",
  (event) => {
    if (event.target !== composer) return;
    sendAfterUploads = uploadsLeft > 0;
    if (sendAfterUploads || !text.value.trim()) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  true,
);
composer.addEventListener("htmx:before:request", (event) => {
  if (event.target === composer) sent = text.value;
});

// The box is emptied only once the server has the message, and what was typed since then stays.
composer.addEventListener("accepted", (event) => {
  if (event.target !== composer) return;
  if (text.value.startsWith(sent)) text.value = text.value.slice(sent.length);
  textChanged();
  showChatAddress();
  following = true;
  follow();
});

function showChatAddress() {
  if (location.pathname === chatUrl) return;
  remember(draftKey(), "");
  history.replaceState(null, "", chatUrl);
  textChanged();
}

// Cards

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
  if (button && !event.repeat && performance.now() - offered.since > READING_MS) button.click();
});

on("accepted", ".question", (form) => form.reset());
on("accepted", ".card", () => {
  if (matchMedia("(hover: hover)").matches && !$(".question")) text.focus({ preventScroll: true });
});

// The socket

let question = null;
let lastReply;

function pageChanged() {
  const card = $(".offer");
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
document.addEventListener("htmx:ws:after:connection", () => ($("#offline").hidden = true));
document.addEventListener("htmx:ws:close", () => ($("#offline").hidden = false));
// A page restored from the back-forward cache has lost its socket.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// Scrolling follows the conversation until the person scrolls up.

let following = true;
let lastTop = 0;

function follow() {
  if (following) scroller.scrollTop = scroller.scrollHeight;
}

scroller.addEventListener("scroll", () => {
  const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  if (below < 24) following = true;
  else if (scroller.scrollTop < lastTop) following = false;
  lastTop = scroller.scrollTop;
});
on("click", "#thread summary", () => (following = false));
on("accepted", "#conversation", () => (following = true));
const resized = new ResizeObserver(follow);
resized.observe($("#conversation"));
resized.observe(scroller);

// Attachments go up one at a time.

let uploads = Promise.resolve();
let uploadsLeft = 0;

function attach(files) {
  const limit = Number($("#attach").dataset.limit);
  alertWith("");
  for (const file of files) {
    if (file.size > limit) {
      const megabytes = (limit / 2 ** 20).toLocaleString("en");
      alertWith(`${file.name} is larger than the limit of ${megabytes} MB; attach a part of it, or raise upload_limit.`);
      continue;
    }
    const row = document.createElement("label");
    row.className = "banner";
    row.append(file.name, document.createElement("progress"));
    $("#uploads").append(row);
    uploadsLeft += 1;
    uploads = uploads.then(async () => {
      const problem = await upload(file, $("progress", row));
      row.remove();
      uploadsLeft -= 1;
      following = true;
      if (problem) {
        alertWith(`${file.name}: ${problem}`);
        sendAfterUploads = false;
      }
      if (sendAfterUploads && !uploadsLeft) composer.requestSubmit();
    });
  }
}

// fetch cannot report an upload's progress.
function upload(file, bar) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("POST", `${chatUrl}/files?name=${encodeURIComponent(file.name)}`);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.upload.onprogress = (event) => (bar.value = event.loaded / (event.total || 1));
    request.onload = () => resolve(request.status < 400 ? "" : request.responseText);
    request.onerror = () => resolve("It could not be sent; check that it is a file, not a folder, and that mayirun is running.");
    request.send(file);
  });
}

$("#attach").addEventListener("change", (event) => {
  attach([...event.target.files]);
  event.target.value = "";
});

text.addEventListener("paste", (event) => {
  // Cells copied from a spreadsheet come with a picture of themselves; the text is what was meant.
  const { files, types } = event.clipboardData;
  if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
  event.preventDefault();
  attach([...files]);
});

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    composer.classList.toggle("dropping", type === "dragover");
    if (type === "drop") attach([...event.dataTransfer.files]);
  });
}
