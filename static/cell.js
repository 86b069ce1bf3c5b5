// The cell for the person's own code. It and a waiting card's editor are never open together.

const cellForm = $("#cell");
const { code: cellCode, language: cellLanguage } = cellForm.elements;

// A new chat's page has another id after a reload, so the address is the key, as it is for the message box.
const cellKey = () => `cell ${location.pathname}`;

function cellChanged() {
  const lines = cellCode.value.trimEnd().split("\n").length;
  $("#cell-lines").textContent = lines > 1 ? `${lines.toLocaleString("en")} lines` : "";
  fitEditor(cellCode);
  remember(cellKey(), JSON.stringify({ code: cellCode.value, language: cellLanguage.value, isOpen: !cellForm.hidden }));
}

function showCell(isOpen) {
  const hadFocus = cellForm.contains(document.activeElement);
  cellForm.hidden = !isOpen;
  cellChanged();
  if (isOpen) cellCode.focus();
  else if (hadFocus) $("#open-cell").focus();
}

// The stored code that the cell was last filled with, which is no loss to replace.
let revised = "";

function openCell() {
  const editing = $(".offer[data-editing]");
  if (editing) closeEditor(editing);
  showCell(true);
}

on("click", "#open-cell", openCell);
on("click", "[data-close-cell]", () => showCell(false));
cellForm.addEventListener("input", cellChanged);

on("click", "[data-revise]", async (button) => {
  const code = await (await request(button.dataset.revise))?.text();
  if (code === undefined) return;
  const isTyped = ![code, revised, ""].includes(cellCode.value.trim());
  if (isTyped && !confirm("Replace the code that you typed in the cell?")) return;
  cellLanguage.value = button.dataset.language;
  cellCode.value = code;
  revised = cellCode.value.trim();
  openCell();
});

// These keys stop here: Ctrl+Shift+Enter would also approve a waiting card.
cellForm.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.shiftKey) showCell(false);
  else if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey || event.shiftKey)) return;
  else if (!event.repeat) cellForm.requestSubmit();
  event.preventDefault();
  event.stopPropagation();
});

// The cell is emptied only once the server has its code, and not if more was typed since.
let sentCode = "";

cellForm.addEventListener("htmx:before:request", () => (sentCode = cellCode.value));
cellForm.addEventListener("accepted", () => {
  if (cellCode.value === sentCode) {
    cellCode.value = "";
    showCell(false);
  }
  showChatAddress();
  startFollowing();
});

const keptCell = JSON.parse(recall(cellKey()) || "null");
if (keptCell) {
  cellCode.value = keptCell.code;
  cellLanguage.value = keptCell.language;
  showCell(keptCell.isOpen);
}
