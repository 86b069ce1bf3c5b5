// The message box.

const composer = $("#composer");
const text = $("#text");
const chatUrl = composer.dataset.url;

const draftKey = () => `draft ${location.pathname}`;

function textChanged() {
  text.style.height = "auto";
  text.style.height = `${text.scrollHeight}px`;
  remember(draftKey(), text.value);
}

text.value ||= recall(draftKey());
textChanged();
text.addEventListener("input", textChanged);

// The model loads, and reads the start of its prompt, while the person types.
let warmedAt = -Infinity;

function warmUp() {
  if (performance.now() - warmedAt < 10_000) return;
  warmedAt = performance.now();
  const body = new URLSearchParams({ model: $("#model").value });
  fetchOnce(`${chatUrl}/warm`, { method: "POST", body }).catch(() => {});
}

// Not at once: a pasted message that is sent straight away needs no head start.
text.addEventListener("input", () => setTimeout(() => text.value && warmUp(), 500));
on("change", "#model", () => (warmedAt = -Infinity));

// The chat's model is the one that any tab last used.
const chatModel = () => $("#chat-model").dataset.name;
let knownModel = chatModel();

document.addEventListener("htmx:ws:after:message:incoming", () => {
  if (chatModel() === knownModel) return;
  knownModel = chatModel();
  if ($("#model").value === knownModel) return;
  $("#model").add(new Option(knownModel, knownModel, true, true));
  $("#picker").dispatchEvent(new Event("change"));
});

const exampleOf = (button) => button.dataset.example || button.textContent.trim();

// The sample's question does not take the place of the person's own.
on("click", "[data-example]", (button) => {
  const examples = [...document.querySelectorAll("[data-example]")].map(exampleOf);
  if (!button.dataset.sample || ["", ...examples].includes(text.value.trim())) text.value = exampleOf(button);
  text.dispatchEvent(new Event("input"));
  text.focus();
});

on("click", "#choose-file", () => $("#attach").click());

on("click", "[data-sample]", async (button) => {
  if (uploadsLeft) return;
  button.disabled = true;
  const content = await (await request(button.dataset.sample))?.blob();
  if (content) attach([new File([content], button.dataset.sample.split("/").pop())]);
  button.disabled = false;
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.shiftKey) text.focus();
});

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
    if (sendAfterUploads || !text.value.trim() || !mayDropEdit()) {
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
  startFollowing();
});

function showChatAddress() {
  if (location.pathname === chatUrl) return;
  remember(draftKey(), "");
  remember(cellKey(), "");
  history.replaceState(null, "", chatUrl);
  textChanged();
  cellChanged();
}
