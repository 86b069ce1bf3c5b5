// Runs inside a frame that has no origin and no network. The page sends it one content, and may ask for pictures of it.
{
  const body = document.body;
  const { port1: port, port2 } = new MessageChannel();
  const stage = () => body.appendChild(document.createElement("div"));
  const CHART_HEIGHT = 420;

  // Each returns what makes a picture, as a data: URL.
  const DRAW = {
    async plotly(content) {
      const { data, layout, frames } = JSON.parse(content);
      const chart = stage();
      chart.style.height = `${layout.height ?? CHART_HEIGHT}px`;
      delete layout.width;
      layout.margin = { l: 50, r: 20, t: layout.title?.text ? 60 : 30, b: 50, ...layout.margin };
      // A phone has no room beside the chart.
      if (innerWidth < 500) layout.legend = { orientation: "h", yref: "container", y: 0, ...layout.legend };
      const config = { responsive: true, displaylogo: false, modeBarButtonsToRemove: ["toImage", "sendChartToCloud"] };
      await Plotly.newPlot(chart, { data, layout, frames, config });
      return (format) => Plotly.toImage(chart, { format, width: null, height: null, scale: format === "png" ? 2 : 1 });
    },
    async vega(content) {
      const refuse = (address) => Promise.reject(new Error(`${address} cannot be fetched here`));
      const sanitize = async (href, { context }) => (context === "image" ? { href } : refuse(href));
      const loader = { ...vega.loader(), load: refuse, sanitize };
      // With `ast`, a chart's expressions are interpreted, and never become script.
      const chart = { ...JSON.parse(content), usermeta: {} };
      const { view } = await vegaEmbed(stage(), chart, { mode: "vega-lite", actions: false, ast: true, loader });
      return async (format) =>
        format === "png" ? view.toImageURL("png", 2) : `data:image/svg+xml,${encodeURIComponent(await view.toSVG())}`;
    },
    styled(content) {
      stage().innerHTML = content;
    },
    page(content) {
      // Apps expect a storage, and a frame without an origin has none.
      for (const name of ["localStorage", "sessionStorage"]) {
        const items = new Map();
        const getItem = (key) => items.get(String(key)) ?? null;
        const setItem = (key, value) => void items.set(String(key), String(value));
        const removeItem = (key) => void items.delete(String(key));
        Object.defineProperty(window, name, { value: { getItem, setItem, removeItem, clear: () => items.clear() } });
      }
      document.write(content);
      document.close();
    },
  };

  let picture;
  port.onmessage = async ({ data: { content, format } }) => {
    try {
      if (format) port.postMessage({ format, url: await (await picture)(format) });
      else await (picture = DRAW[body.dataset.kind](content));
    } catch (error) {
      stage().textContent = `This could not be drawn: ${error.message}`;
    }
  };
  if (body.dataset.kind !== "page") {
    // A browser connects to a link's host before it finds that the policy forbids going there.
    for (const type of ["click", "auxclick"]) {
      addEventListener(type, (event) => event.target.closest?.("a[*|href]") && event.preventDefault(), true);
    }
    const bar = () => innerHeight - document.documentElement.clientHeight;
    new ResizeObserver(() => port.postMessage({ height: body.offsetHeight + bar() })).observe(body);
  }
  addEventListener("load", () => top.postMessage("frame", "*", [port2]), { once: true });
}
