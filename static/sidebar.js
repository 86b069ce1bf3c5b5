// The drawers, the list of chats, search and import.

// What gets the focus back when a drawer closes: its button in the header, or else whatever had the focus.
const openers = new Map();

function toggleDrawer(name, open) {
  const drawer = $(`#${name}`);
  if (drawer.classList.contains("opened") === open) return;
  const button = $(`header [data-toggle=${name}]`);
  const isOpen = open ?? !drawer.classList.contains("opened");
  if (isOpen) openers.set(name, button ?? document.activeElement);
  if (isOpen && drawer.matches("aside") && $("aside.opened")) toggleDrawer($("aside.opened").id, false);
  drawer.classList.toggle("opened", isOpen);
  button?.setAttribute("aria-expanded", isOpen);
  (isOpen ? $("[data-toggle]", drawer) : openers.get(name)).focus();
  // What had the focus may be gone by now, or be in a drawer that this one closed.
  if (!isOpen && document.activeElement !== openers.get(name)) $("main").focus();
}

on("click", "[data-toggle]", (button) => toggleDrawer(button.dataset.toggle));
on("click", ".centre", (_, event) => {
  if (!event.target.closest("[data-toggle]")) toggleDrawer("sidebar", false);
});

document.addEventListener("keydown", (event) => {
  const key = event.ctrlKey || event.metaKey ? `${event.shiftKey ? "shift " : ""}${event.key.toLowerCase()}` : "";
  if ($("dialog[open]")) return;
  if (event.key === "Escape") for (const drawer of document.querySelectorAll(".opened")) toggleDrawer(drawer.id, false);
  else if (key === "shift o") location.assign("/");
  else if (key === "k") {
    if (!$("#sidebar").offsetWidth) toggleDrawer("sidebar", true);
    $("#search").focus();
  } else return;
  if (key) event.preventDefault();
});

// Enter opens the first hit for the words that are in the box, once those hits have come.
let opensFirstHit = false;

function openFirstHit() {
  if (opensFirstHit && $("#results ul")?.dataset.words === $("#search").value.trim()) $("#results a")?.click();
}

on("keydown", "#search", (_, event) => {
  opensFirstHit = event.key === "Enter";
  openFirstHit();
});
new MutationObserver(openFirstHit).observe($("#results"), { childList: true });

// The list is grouped here, since only the browser knows the viewer's time zone.
const DAY_MS = 86_400_000;
const dayOf = (date) => Date.UTC(date.getFullYear(), date.getMonth(), date.getDate()) / DAY_MS;

function groupOf(item) {
  if (!item.dataset.updated) return "Pinned";
  const date = new Date(item.dataset.updated * 1000);
  const age = dayOf(new Date()) - dayOf(date);
  if (age <= 1) return age === 1 ? "Yesterday" : "Today";
  if (age <= 30) return `Previous ${age <= 7 ? 7 : 30} days`;
  return date.toLocaleDateString("en", { month: "long", year: "numeric" });
}

function groupChats() {
  for (const heading of document.querySelectorAll("#chats > .group")) heading.remove();
  let last;
  for (const item of document.querySelectorAll("#chats > :is([data-pinned], [data-updated])")) {
    const name = groupOf(item);
    if (name !== last) item.insertAdjacentHTML("beforebegin", `<li class="group"><h2>${name}</h2></li>`);
    last = name;
  }
  listChanges.takeRecords();
}

// Hits follow the list of chats too, in this tab or from another.
const listChanges = new MutationObserver(() => {
  groupChats();
  if ($("#search").value) $("#search").dispatchEvent(new Event("input"));
});

listChanges.observe($("#chats"), { childList: true });
groupChats();
// A tab may be left open overnight.
document.addEventListener("visibilitychange", groupChats);

const chatLink = (button) => $("a", button.closest("li"));

on("click", "[data-rename]", (button) => {
  const dialog = $("#rename");
  dialog.dataset.url = `${chatLink(button).pathname}/rename`;
  $("input", dialog).value = chatLink(button).textContent;
  openDialog(dialog);
  $("input", dialog).select();
});
on("submit", "#rename form", async (form, event) => {
  event.preventDefault();
  const dialog = $("#rename");
  if (!(await post(dialog.dataset.url, new URLSearchParams(new FormData(form))))) return;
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

on("change", "[data-import]", async (field) => {
  const [file] = field.files;
  const reply = file && (await post("/import", file));
  field.value = "";
  if (reply) location.assign(await reply.text());
});
