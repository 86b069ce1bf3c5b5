// The conversation: scrolling follows it until the person scrolls up, and earlier messages load on the way up.

const scroller = $("#scroller");
let following = true;
let lastTop = 0;

function follow() {
  if (following && $("#thread").firstChild) scroller.scrollTop = scroller.scrollHeight;
}

function startFollowing() {
  following = true;
  follow();
}

scroller.addEventListener("scroll", () => {
  const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  if (below < 24 && scroller.scrollTop >= lastTop) following = true;
  else if (below >= 24 && scroller.scrollTop < lastTop) following = false;
  lastTop = scroller.scrollTop;
  if (!following && lastTop < 400) loadEarlier();
});
on("click", "#thread summary", () => (following = false));
on("accepted", "#conversation", (_, event) => event.target.closest(".branches") || (following = true));
const resized = new ResizeObserver(follow);
resized.observe($("#conversation"));
resized.observe(scroller);

let loading = null;
const loadEarlier = () => (loading ??= fetchEarlier().finally(() => (loading = null)));

async function fetchEarlier() {
  const button = $("[data-earlier]");
  if (!button) return;
  const hadFocus = button === document.activeElement;
  button.disabled = true;
  const html = await (await request(button.dataset.earlier))?.text();
  button.disabled = false;
  if (!html || !button.isConnected) return;
  const next = $("#thread > article:not([hidden])");
  const top = next.getBoundingClientRect().top;
  button.outerHTML = html;
  htmx.process($("#thread"));
  scroller.scrollTop += next.getBoundingClientRect().top - top;
  if (hadFocus) scroller.focus({ preventScroll: true });
}

on("click", "[data-earlier]", () => {
  following = false;
  loadEarlier();
});

// After a branch arrow or a lost connection the server sends the newest messages afresh. The reader's place is kept.
const numberOf = (article) => Number(article?.id.slice(1));
let place = null;

on("click", ".branches button", () => (following = false));

document.addEventListener("htmx:ws:before:message:incoming", ({ detail }) => {
  if (following || !detail.message.data.includes('"#thread" hx-swap="innerMorph"')) return;
  const articles = [...$("#thread").querySelectorAll(":scope > article")];
  const inView = articles.find((article) => article.getBoundingClientRect().bottom > scroller.offsetTop);
  place = inView && { first: numberOf(articles[0]), id: inView.id, top: inView.getBoundingClientRect().top };
});

document.addEventListener("htmx:ws:after:message:incoming", async () => {
  if (!place) return;
  const { first, id, top } = place;
  place = null;
  let reached;
  while (numberOf($("#thread > article")) > first && reached !== $("#thread > article")) {
    reached = $("#thread > article");
    await loadEarlier();
  }
  following = false;
  scroller.scrollTop += (document.getElementById(id)?.getBoundingClientRect().top ?? top) - top;
});

// A wait in which nothing arrives shows its seconds.
const LONG_WAIT = 3;
let wait = {};

document.addEventListener("htmx:ws:before:message:incoming", ({ detail }) => {
  if (detail.message.data.startsWith(GROWING)) wait = {};
});

setInterval(() => {
  const status = $("#reply-status").textContent;
  if (wait.status !== status) wait = { status, since: performance.now() };
  const seconds = Math.round((performance.now() - wait.since) / 1000);
  const words = status && seconds >= LONG_WAIT ? `${seconds} s` : "";
  if ($("#waited").textContent !== words) $("#waited").textContent = words;
}, 500);

// A search hit may be in folded code, or in a failed attempt under a later message.
const foundNumber = Number(new URLSearchParams(location.search).get("at"));
const found = [...document.querySelectorAll(`[id="m${foundNumber}"]:not([hidden]), .attempt[data-message="${foundNumber}"]`)];

for (const part of found) {
  for (const fold of [part.closest(".attempts"), ...part.querySelectorAll(".code-fold")]) if (fold) fold.open = true;
  if (!part.parentElement.closest(".found")) part.classList.add("found");
}
if (found.length) {
  following = false;
  found[0].scrollIntoView({ block: "center" });
}

// A screen reader hears a reply once, when it is whole.
let heard = $("#thread").lastElementChild?.id;

document.addEventListener("htmx:ws:after:message:incoming", () => {
  const last = $("#thread").lastElementChild;
  if (!last?.matches(".assistant:not([aria-busy])") || last.id === heard) return;
  const words = $(":scope > .prose", last)?.textContent.trim();
  if (!words) return;
  heard = last.id;
  announce(words.length > 400 ? `${words.slice(0, 400)}… The reply goes on.` : words);
});
