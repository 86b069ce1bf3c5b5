// What every page shares: requests and their errors, the sidebar, and input methods.
"use strict";

const $ = (selector, within = document) => within.querySelector(selector);
const UNREACHABLE = "mayirun is not answering; check that it is running, then try again.";

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

function alertWith(sentence, place = $("#alert")) {
  place.textContent = sentence;
}

// Resolves to whether the server accepted it; if not, its sentence is on the page.
async function post(url, body, place) {
  try {
    const response = await fetch(url, { method: "POST", body });
    alertWith(response.ok ? "" : await response.text(), place);
    return response.ok;
  } catch {
    alertWith(UNREACHABLE, place);
    return false;
  }
}

// Another button may appear under the pointer between the two halves of a double click, as Stop does after Send.
on("click", "[data-post]", (button, event) => event.detail < 2 && post(button.dataset.post));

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

on("click", "[data-toggle]", (button) => $(`#${button.dataset.toggle}`).classList.toggle("opened"));
on("click", ".centre", (_, event) => {
  if (!event.target.closest("[data-toggle]")) $("#sidebar").classList.remove("opened");
});

const chatLink = (button) => $("a", button.closest("li"));

on("click", "[data-rename]", (button) => {
  const dialog = $("#rename");
  dialog.dataset.url = `${chatLink(button).pathname}/rename`;
  $("input", dialog).value = chatLink(button).textContent;
  alertWith("", $(".problem", dialog));
  dialog.showModal();
  $("input", dialog).select();
});
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("submit", "#rename form", async (form, event) => {
  event.preventDefault();
  const dialog = $("#rename");
  if (!(await post(dialog.dataset.url, new URLSearchParams(new FormData(form)), $(".problem", dialog)))) return;
  dialog.close();
  const link = $(`#chats a[href="${dialog.dataset.url.replace("/rename", "")}"]`);
  if (link) link.textContent = $("input", dialog).value;
});

on("click", "[data-delete]", async (button) => {
  const link = chatLink(button);
  if (!confirm(`Delete “${link.textContent}” and its files for good?`)) return;
  const isOpen = link.hasAttribute("aria-current");
  if (!(await post(`${link.pathname}/delete`))) return;
  if (isOpen) location.assign("/");
  else link.closest("li").remove();
});
