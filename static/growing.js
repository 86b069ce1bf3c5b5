// A reply as it is written. Its frames are many and hold nothing for htmx, so they are applied here.

const GROWING = "<!--growing-->";
const GROWN = "<!--grown-->";
const PARTIAL = /<hx-partial hx-target="#([\w-]+)" hx-swap="(\w+)">(.*?)<\/hx-partial>/gs;
const ESCAPES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&#34;": '"', "&#39;": "'" };
const PIECE = 1000; // characters
// A slow device draws less often, so that typing and scrolling stay smooth.
const DRAWING_SHARE = 0.03;
const LONGEST_REST_MS = 250;

const unescaped = (html) => html.replace(/&[#\w]+;/g, (entity) => ESCAPES[entity]);

function lastWords(element) {
  for (let node = element.lastChild; node; node = node.previousSibling) {
    if (node.nodeType === Node.ELEMENT_NODE) return lastWords(node);
    if (node.data.trim()) return node;
  }
}

// A browser lays out a whole block again for each addition, so a long text goes on in a new block.
function addText(element, words) {
  const piece = element.lastElementChild ?? element;
  const last = piece.lastChild ?? piece.appendChild(new Text());
  const cut = last.length > PIECE || (piece === element && element.matches(".raw")) ? words.indexOf("\n") + 1 : 0;
  last.appendData(cut ? words.slice(0, cut) : words);
  if (cut) element.appendChild(document.createElement("div")).append(words.slice(cut));
}

const SWAPS = {
  innerHTML: (element, html) => (element.innerHTML = html),
  beforeend: (element, html) => element.insertAdjacentHTML("beforeend", html),
  text: (element, html) => addText(element, unescaped(html)),
  words: (element, html) => lastWords(element).appendData(unescaped(html)),
};

let held = [];
let restUntil = 0;
let drawingMs = 0;

function applyHeld() {
  if (!held.length) return;
  const began = performance.now();
  for (const [, id, swap, html] of held.splice(0)) {
    const element = document.getElementById(id);
    if (element) SWAPS[swap](element, html);
  }
  follow();
  timeDrawing(began);
}

// A message that is posted in an animation frame arrives once that frame has been drawn.
const drawn = new MessageChannel();

function timeDrawing(began) {
  const applying = performance.now() - began;
  requestAnimationFrame(() => drawn.port2.postMessage(performance.now() - applying));
  restUntil = began + Math.min(drawingMs / DRAWING_SHARE, LONGEST_REST_MS);
}

drawn.port1.onmessage = ({ data: began }) => (drawingMs += (performance.now() - began - drawingMs) / 8);

let resting;

document.addEventListener("htmx:ws:before:message:incoming", ({ detail }) => {
  const frame = detail.message.data;
  const isGrowing = frame.startsWith(GROWING);
  detail.cancelled = isGrowing || frame.startsWith(GROWN);
  for (const change of detail.cancelled ? frame.matchAll(PARTIAL) : []) {
    if (change[2] === "innerHTML") held = held.filter(([, id]) => id !== change[1]);
    held.push(change);
  }
  clearTimeout(resting);
  const rest = isGrowing ? restUntil - performance.now() : 0;
  if (rest > 0) resting = setTimeout(applyHeld, rest);
  else applyHeld();
});
