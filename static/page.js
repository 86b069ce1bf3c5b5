// What every page shares: requests and their errors, dialogs, the socket's state, and input methods.

const $ = (selector, within = document) => within.querySelector(selector);
const UNREACHABLE = "mayirun is not answering; check that it is running, then try again.";

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

// An open dialog hides the page's own place for a problem. Commands stand in backticks.
function alertWith(sentence) {
  const words = document.createElement("span");
  sentence.split(/`([^`]+)`/).forEach((part, at) => {
    words.append(at % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part);
  });
  ($("dialog[open] [data-problem]") ?? $("#alert")).replaceChildren(...(sentence ? [words] : []));
}

// A page must not go on showing a choice that was not saved, or the answer to an earlier request.
function failed({ sourceElement }, sentence) {
  alertWith(sentence);
  if (sourceElement.matches("form[hx-trigger=change]")) sourceElement.reset();
  if (sourceElement.matches("[hx-target='#answer']")) $("#answer").replaceChildren();
}

// It is emptied again, so that the words are not found twice on the page.
let announcing;

function announce(words) {
  $("#announcer").textContent = words;
  clearTimeout(announcing);
  announcing = setTimeout(() => ($("#announcer").textContent = ""), 1000);
}

// Resolves to the response, or to nothing once the reason for a failure is on the page.
async function request(url, options) {
  try {
    const response = await fetch(url, options);
    alertWith(response.ok ? "" : await response.text());
    return response.ok ? response : null;
  } catch {
    alertWith(UNREACHABLE);
    return null;
  }
}

const post = (url, body) => request(url, { method: "POST", body });

on("click", "[data-post]", (button) => post(button.dataset.post));

// Enter in such a field presses its own button, and not the form's.
on("keydown", "[data-enter]", (field, event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  $(field.dataset.enter).click();
});

on("accepted", "form[data-reset]", (form) => form.reset());

on("accepted", "form[hx-trigger=change]", (form) => {
  for (const field of form.elements) field.defaultChecked = field.checked;
});

document.addEventListener("htmx:after:request", (event) => {
  const { response, request, text } = event.detail.ctx;
  if (response.status >= 400) {
    failed(event.detail.ctx, text);
    event.detail.ctx.text = ""; // It is plain text, which htmx must not search for partials.
    return;
  }
  if (request.method !== "GET") alertWith("");
  event.detail.ctx.sourceElement.dispatchEvent(new Event("accepted", { bubbles: true }));
});

document.addEventListener("htmx:error", (event) => {
  if (event.detail.ctx?.request && !event.detail.ctx.response) failed(event.detail.ctx, UNREACHABLE);
});

// The Enter that confirms an input method's text must not submit anything. Safari ends the composition first
// and then reports key code 229.
document.addEventListener(
  "keydown",
  (event) => {
    if (event.key !== "Enter" || !(event.isComposing || event.keyCode === 229)) return;
    event.stopImmediatePropagation();
    if (!event.isComposing) event.preventDefault();
  },
  true,
);

function openDialog(dialog) {
  dialog.showModal();
  alertWith("");
}

on("click", "[data-close]", (button) => button.closest("dialog").close());

const TRY_LATER = 1013;
const REVOKED = 4401;
let failures = 0;

document.addEventListener("htmx:ws:after:message:incoming", (event) => {
  failures = 0;
  // A refusal for want of room is itself a message, and stays until another kind comes.
  if ($("#offline").textContent && !event.detail.message.data.includes('"#offline"')) $("#offline").textContent = "";
});
document.addEventListener("htmx:ws:close", async (event) => {
  if (event.detail.code === REVOKED) return location.reload();
  if (event.detail.code === TRY_LATER) return;
  $("#offline").textContent = "Not connected to mayirun. Trying again…";
  // A browser is not told why a socket was refused. If the server is up, the sign-in or the link may have ended.
  if (++failures % 3) return;
  const reply = await fetch(location.href, { method: "HEAD" }).catch(() => null);
  if (reply?.status === 401 || reply?.status === 404) location.reload();
});
// A page restored from the back-forward cache has lost its socket.
addEventListener("pageshow", (event) => event.persisted && location.reload());
