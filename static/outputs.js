// Grids, and the preview of a file.

async function showRows(grid, change) {
  const [pane, problem] = [$(".grid-page", grid), $(".problem", grid)];
  const view = { filter: $("input", grid)?.value ?? "", sort: $("[data-sorted]", grid).dataset.sorted, ...change };
  // One request at a time, and then only the latest wish.
  grid.wanted = `${grid.dataset.url}?${new URLSearchParams(view)}`;
  if (grid.ariaBusy) return;
  grid.ariaBusy = "true";
  for (let asked; asked !== grid.wanted; ) {
    const reply = await fetch((asked = grid.wanted)).catch(() => null);
    const text = (await reply?.text().catch(() => null)) ?? UNREACHABLE;
    problem.textContent = reply?.ok ? "" : text;
    if (!reply?.ok) continue;
    const [focused, left] = [pane.contains(document.activeElement) && document.activeElement.name, $(".rich", pane).scrollLeft];
    pane.innerHTML = text;
    $(".rich", pane).scrollLeft = left;
    if (focused) $(`[name="${focused}"]`, pane)?.focus({ preventScroll: true });
    announce($(".gap", pane).textContent);
  }
  grid.ariaBusy = null;
}

on("input", ".grid input", (field) => showRows(field.closest(".grid")));
on("click", ".grid :is([data-sort], [data-page]):not([aria-disabled])", (button) => showRows(button.closest(".grid"), button.dataset));

let previewed;

on("click", "[data-preview]", async (button) => {
  const [address, pane] = [(previewed = button.dataset.preview), $("#preview-content")];
  pane.replaceChildren(Object.assign(document.createElement("p"), { className: "working", textContent: "Reading the file" }));
  toggleDrawer("preview", true);
  const reply = await fetch(address).catch(() => null);
  const text = (await reply?.text()) ?? UNREACHABLE;
  if (address !== previewed) return;
  if (reply?.ok) pane.innerHTML = text;
  else pane.replaceChildren(Object.assign(document.createElement("p"), { className: "problem", textContent: text }));
});
