// The owner's inbox, and its count on every page.

const waitingCount = $("#waiting-cards");

function setTitle(words = document.title.replace(/^\(\d+\) /, "")) {
  const title = waitingCount?.textContent ? `(${waitingCount.textContent}) ${words}` : words;
  if (document.title !== title) document.title = title;
}

function countChanged() {
  $("#waiting-link").textContent = waitingCount.textContent && `${waitingCount.textContent} waiting`;
  setTitle();
}

if (waitingCount) {
  new MutationObserver(countChanged).observe(waitingCount, { childList: true, characterData: true, subtree: true });
  countChanged();
}

// When a card goes, the ones below it move up, and a finger on its way to one card's button would land on another's.
const SETTLE_MS = 700;
const asks = $("#asks");
let movedAt = -Infinity;

function inboxChanged(changes) {
  if (changes.some((change) => [...change.removedNodes].some((node) => node.nodeType === Node.ELEMENT_NODE))) {
    movedAt = performance.now();
  }
  announce(asks.childElementCount ? `${asks.childElementCount} waiting for you` : "Nothing is waiting");
}

if (asks) {
  new MutationObserver(inboxChanged).observe(asks, { childList: true });
  on("click", "#asks button", (_, event) => {
    if (performance.now() - movedAt > SETTLE_MS) return;
    event.preventDefault();
    alertWith("The list has just changed, so nothing was decided. Check the card and press again.");
  });
}
