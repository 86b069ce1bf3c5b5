// What every page shares: requests and their errors, dialogs, the socket's state, and input methods.

const $ = (selector, within = document) => within.querySelector(selector);
const UNREACHABLE = "mayirun is not answering; check that it is running, then try again.";

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

// An open dialog hides the page's own place for a problem.
function alertWith(sentence) {
  ($("dialog[open] [data-problem]") ?? $("#alert")).textContent = sentence;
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

// Another button may appear under the pointer between the two halves of a double click, as Stop does after Send.
on("click", "[data-post]", (button, event) => event.detail < 2 && post(button.dataset.post));

// The second half of a double click would switch it back.
document.addEventListener("click", (event) => event.detail > 1 && event.target.closest("#think") && event.stopPropagation(), true);

document.addEventListener("htmx:after:request", (event) => {
  const { response, request, text } = event.detail.ctx;
  if (response.status >= 400) {
    alertWith(text);
    event.detail.ctx.text = ""; // It is plain text, which htmx must not search for partials.
    return;
  }
  if (request.method !== "GET") alertWith("");
  event.detail.ctx.sourceElement.dispatchEvent(new Event("accepted", { bubbles: true }));
});

document.addEventListener("htmx:error", (event) => {
  if (event.detail.ctx?.request && !event.detail.ctx.response) alertWith(UNREACHABLE);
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

// Before htmx hears of the click.
document.addEventListener(
  "click",
  (event) => {
    const question = event.target.closest?.("[data-confirm]")?.dataset.confirm;
    if (question && !confirm(question)) event.stopPropagation();
  },
  true,
);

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
