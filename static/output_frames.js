// Figures, styled HTML and pages, each in a frame of its own. An exported report uses this too.

const MAX_FRAME_HEIGHT = 900;
const PICTURE_TYPES = { png: "image/png", svg: "image/svg+xml" };

class OutputFrame extends HTMLElement {
  connectedCallback() {
    if (!this.frame) this.start(this.dataset.kind === "page" ? "styled" : this.dataset.kind);
    this.onclick = ({ target }) => {
      const button = target.closest("button");
      if (button?.dataset.format) this.port?.postMessage({ format: (this.wanted = button.dataset.format) });
      if (button?.dataset.start === undefined) return;
      this.start(this.kind === "page" ? "styled" : "page");
      button.textContent = this.kind === "page" ? "Stop this page" : "Run this page";
    };
  }

  start(kind) {
    this.frame?.remove();
    const frame = Object.assign(document.createElement("iframe"), { title: this.dataset.title, className: kind });
    frame.sandbox = "allow-scripts";
    // A report holds all that it shows.
    const own = document.getElementById(`frame-${kind}`);
    Object.assign(frame, own ? { srcdoc: own.dataset.document } : { loading: "lazy", src: `/frames/${kind}` });
    Object.assign(this, { frame, kind });
    this.prepend(frame);
  }

  async connect(port) {
    const { kind, frame } = this;
    this.port = port;
    // A page's script gets no say in anything outside its frame.
    if (kind !== "page") port.onmessage = ({ data }) => this.hear(data, frame);
    const reply = this.dataset.src && (await request(this.dataset.src + (kind === "styled" ? "?still" : "")));
    if (reply !== null) port.postMessage({ content: this.dataset.content ?? (await reply.text()) });
  }

  hear({ height, url }, frame) {
    if (height) frame.style.height = `${Math.min(height, this.dataset.src ? MAX_FRAME_HEIGHT : Infinity)}px`;
    if (!url?.startsWith(`data:${PICTURE_TYPES[this.wanted]}`)) return;
    Object.assign(document.createElement("a"), { href: url, download: `chart.${this.wanted}` }).click();
    this.wanted = "";
  }
}

customElements.define("output-frame", OutputFrame);

addEventListener("message", ({ source, ports: [port] }) => {
  for (const output of document.querySelectorAll("output-frame")) {
    if (port && [source, source?.parent].includes(output.frame.contentWindow)) output.connect(port);
  }
});
