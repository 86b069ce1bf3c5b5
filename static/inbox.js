// The owner's inbox.

// When a card goes, the ones below it move up, and a finger on its way to one Approve would land on another.
const SETTLE_MS = 700;
const asks = $("#asks");
let movedAt = -Infinity;

function inboxChanged(changes = []) {
  if (changes.some((change) => [...change.removedNodes].some((node) => node.nodeType === Node.ELEMENT_NODE))) {
    movedAt = performance.now();
  }
  const count = asks.childElementCount;
  document.title = `${count ? `(${count}) ` : ""}Inbox · mayirun`;
  if (changes.length) announce(count ? `${count} waiting for you` : "Nothing is waiting");
}

if (asks) {
  new MutationObserver(inboxChanged).observe(asks, { childList: true });
  inboxChanged();
  on("click", ".approve", (_, event) => {
    if (performance.now() - movedAt > SETTLE_MS && event.detail < 2) return;
    event.preventDefault();
    alertWith("The list has just changed, so nothing was approved. Check the card and press Approve again.");
  });
}
