// Attachments go up one at a time.

let uploads = Promise.resolve();
let uploadsLeft = 0;

function attach(files) {
  const limit = Number($("#attach").dataset.limit);
  alertWith("");
  for (const file of files) {
    if (file.size > limit) {
      const megabytes = (limit / 2 ** 20).toLocaleString("en");
      alertWith(`${file.name} is larger than the limit of ${megabytes} MB; attach a part of it, or raise upload_limit.`);
      continue;
    }
    const row = document.createElement("label");
    row.className = "banner";
    row.append(file.name, document.createElement("progress"));
    $("#uploads").append(row);
    uploadsLeft += 1;
    uploads = uploads.then(async () => {
      const problem = await upload(file, $("progress", row));
      row.remove();
      uploadsLeft -= 1;
      startFollowing();
      if (problem) {
        alertWith(`${file.name}: ${problem}`);
        sendAfterUploads = false;
      }
      if (sendAfterUploads && !uploadsLeft) composer.requestSubmit();
    });
  }
}

// fetch cannot report an upload's progress.
function upload(file, bar) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("POST", `${chatUrl}/files?name=${encodeURIComponent(file.name)}`);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    const key = keyOf(chatUrl, file);
    request.setRequestHeader("Idempotency-Key", key);
    request.upload.onprogress = (event) => (bar.value = event.loaded / (event.total || 1));
    request.onload = () => {
      answered(key, request.status);
      resolve(request.status < 400 ? "" : request.responseText);
    };
    request.onerror = () => resolve("It could not be sent; check that it is a file, not a folder, and that mayirun is running.");
    request.send(file);
  });
}

$("#attach").addEventListener("change", (event) => {
  attach([...event.target.files]);
  event.target.value = "";
});

text.addEventListener("paste", (event) => {
  // Cells copied from a spreadsheet come with a picture of themselves; the text is what was meant.
  const { files, types } = event.clipboardData;
  if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
  event.preventDefault();
  attach([...files]);
});

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    composer.classList.toggle("dropping", type === "dragover");
    if (type === "drop") attach([...event.dataTransfer.files]);
  });
}
