// Every action is safe to press twice and to try again, and typed text is not dropped unasked.

// What is kept here outlives a reload. If storage is full or off, it lasts as long as the page.
const unstored = new Map();

function remember(key, value) {
  unstored.set(key, value);
  try {
    if (value) sessionStorage.setItem(key, value);
    else sessionStorage.removeItem(key);
  } catch {}
}

function recall(key) {
  try {
    return unstored.get(key) ?? sessionStorage.getItem(key) ?? "";
  } catch {
    return "";
  }
}

// Until an action is answered it keeps its key, by which the server knows a repeat. Another action ends that.
function keyOf(url, body) {
  const action = `${url} ${body instanceof File ? [body.name, body.size, body.lastModified] : new URLSearchParams(body ?? "")}`;
  if (recall("action") !== action) {
    remember("action", action);
    remember("action key", crypto.getRandomValues(new Uint32Array(4)).join("-"));
  }
  return recall("action key");
}

// A reverse proxy's 502 to 504 does not say whether the action was done.
function answered(key, status) {
  if (status < 502 && recall("action key") === key) remember("action", "");
}

const RETRY_MS = 500;
const fetchOnce = window.fetch.bind(window);

// htmx's requests come through here too.
window.fetch = async (url, options) => {
  if (options?.method !== "POST") return fetchOnce(url, options);
  const key = keyOf(url, options.body);
  const send = () => fetchOnce(url, { ...options, headers: { ...options.headers, "Idempotency-Key": key } });
  const response = await send().catch(() => new Promise((wake) => setTimeout(wake, RETRY_MS)).then(send));
  answered(key, response.status);
  return response;
};

// The second half of a double press does nothing, since another control may be under the pointer by then.
// Some phones report it as a first click.
const DOUBLE_TAP = { ms: 350, px: 20 };
let lastPress = { timeStamp: -Infinity };

function isSecondPress(event) {
  const before = lastPress;
  if (!event.detail) return false; // From the keyboard.
  lastPress = event;
  const isNear = Math.hypot(event.x - before.x, event.y - before.y) < DOUBLE_TAP.px;
  const isQuick = event.timeStamp - before.timeStamp < DOUBLE_TAP.ms;
  return event.detail > 1 || (isNear && isQuick && matchMedia("(pointer: coarse)").matches);
}

function ignore(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

// Before htmx or anything else hears of the click.
addEventListener(
  "click",
  (event) => {
    const button = event.target.closest?.("button");
    if (!button) return;
    if (isSecondPress(event) && !button.matches(".branches *")) ignore(event);
    else if (button.dataset.confirm && !confirm(button.dataset.confirm)) ignore(event);
    else if (button.matches("[data-close]") && !mayClose(button.closest("dialog"))) ignore(event);
  },
  true,
);

// A form is `data-typed` from its first change until it is sent.
on("input", "dialog form, .form-page form:has(textarea):not([hx-target])", (form) => (form.dataset.typed = ""));
on("accepted", "[data-typed]", (form, event) => event.target === form && delete form.dataset.typed);
addEventListener("close", ({ target }) => delete $("[data-typed]", target)?.dataset.typed, true);

const mayClose = (dialog) => !$("[data-typed]", dialog) || confirm("Close without saving what you typed?");

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && $("dialog[open]") && !mayClose($("dialog[open]"))) event.preventDefault();
});
addEventListener("beforeunload", (event) => $("[data-typed]") && event.preventDefault());
