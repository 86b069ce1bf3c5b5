// The conversation: scrolling follows it until the person scrolls up, and earlier messages load on the way up.

const scroller = $("#scroller");
let following = true;
let lastTop = 0;

function follow() {
  if (following) scroller.scrollTop = scroller.scrollHeight;
}

function startFollowing() {
  following = true;
  follow();
}

scroller.addEventListener("scroll", () => {
  const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  if (below < 24) following = true;
  else if (scroller.scrollTop < lastTop) following = false;
  lastTop = scroller.scrollTop;
  if (!following && lastTop < 400) loadEarlier();
});
on("click", "#thread summary", () => (following = false));
on("accepted", "#conversation", (_, event) => (following = !event.target.closest(".branches")));
const resized = new ResizeObserver(follow);
resized.observe($("#conversation"));
resized.observe(scroller);

async function loadEarlier() {
  const button = $("[data-earlier]");
  if (!button || button.disabled) return;
  const hadFocus = button === document.activeElement;
  button.disabled = true;
  const html = await (await request(button.dataset.earlier))?.text();
  button.disabled = false;
  if (!html || !button.isConnected) return;
  const next = button.nextElementSibling;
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

const found = document.getElementById(`m${new URLSearchParams(location.search).get("at")}`);
if (found) {
  following = false;
  found.classList.add("found");
  found.scrollIntoView({ block: "center" });
}

// A screen reader hears a reply once, when it is whole.
let heard = $("#thread").lastElementChild?.id;

document.addEventListener("htmx:ws:after:message:incoming", () => {
  const last = $("#thread").lastElementChild;
  if (!last?.matches(".assistant:not([aria-busy])") || last.id === heard) return;
  const words = $(".prose", last)?.textContent.trim();
  if (!words) return;
  heard = last.id;
  announce(words.length > 400 ? `${words.slice(0, 400)}… The reply goes on.` : words);
});
