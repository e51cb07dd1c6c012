// Comforts for forms, all of which also work without this. `ask` and `morph` are in live.js.
"use strict";

const PATCH_WAIT_MS = 1000;

function acceptDrops(form) {
  const zone = form.querySelector(".drop");
  const input = form.elements.file;
  const prompt = zone.querySelector("strong").textContent;

  function showChoice() {
    const [file] = input.files;
    zone.querySelector("strong").textContent = file?.name ?? prompt;
    const limit = Number(input.dataset.limit);
    const tooLarge = `This file is over the limit of ${limit.toLocaleString("en")} bytes.`;
    input.setCustomValidity(file?.size > limit ? tooLarge : "");
    const name = form.elements.model;
    if (file && name && !name.value) {
      name.value = file.name.replace(/\.[^.]*$/, "").replace(/[^\w.+-]+/g, "-").replace(/^[_.+-]+/, "");
    }
  }

  // The whole window takes the file. A near miss would otherwise open it in place of the page.
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    zone.classList.add("over");
  });
  addEventListener("dragleave", () => zone.classList.remove("over"));
  addEventListener("drop", (event) => {
    const { files } = event.dataTransfer;
    if (!files.length) return;
    event.preventDefault();
    zone.classList.remove("over");
    complain(form, files.length > 1 ? "Drop one file at a time." : "");
    if (files.length === 1) input.files = files;
    showChoice();
    form.scrollIntoView({ block: "nearest" });
    form.querySelector("button").focus();
  });
  input.addEventListener("change", showChoice);
}

function complain(form, words) {
  const note = form.querySelector("[role=alert]");
  note.textContent = words;
  note.hidden = !words;
}

// After a refusal the file is still chosen, which a new page could not offer.
async function upload(form) {
  const meter = form.querySelector("progress");
  const onprogress = ({ loaded, total }) => (meter.value = loaded / total);
  complain(form, "");
  meter.hidden = false;
  const request = await ask(location.pathname, { body: new FormData(form), onprogress });
  if (request.status === 200) return location.assign(request.responseURL);
  meter.hidden = true;
  form.removeAttribute("aria-busy");
  const said = request.response?.getElementById("problem")?.textContent;
  complain(form, said ?? "The upload did not get through. Check the connection, and try again.");
}

// A dry run is asked for again until its patches are made, and is void once the plan is edited.
function followDryRun(form) {
  const result = document.getElementById("dry-run");
  const body = new URLSearchParams(new FormData(form));
  let isStale = false;

  async function again() {
    if (isStale || !result.hasAttribute("data-pending")) return;
    const fresh = pageOf(await ask(location.href, { body }))?.getElementById(result.id);
    if (fresh && !isStale) morph(result, fresh);
    setTimeout(again, PATCH_WAIT_MS);
  }

  if (!form.elements.seal) return;
  form.addEventListener("input", () => {
    isStale = true;
    document.getElementById("stale").hidden = false;
    result.querySelector("button").disabled = true;
  });
  setTimeout(again, PATCH_WAIT_MS);
}

// A dialog takes the focus to its first field, or to Cancel, and keeps it until it closes.
const controlsOf = (dialog) => [...dialog.querySelectorAll("input:not([type=hidden]), select, textarea, button")];
addEventListener("toggle", ({ target, newState }) => {
  if (newState === "open" && target.matches(".ask")) controlsOf(target)[0].focus();
}, { capture: true });
addEventListener("keydown", (event) => {
  const dialog = document.querySelector(".ask:popover-open");
  if (!dialog || event.key !== "Tab") return;
  event.preventDefault();
  const controls = controlsOf(dialog);
  const next = controls.indexOf(document.activeElement) + (event.shiftKey ? -1 : 1);
  controls.at(next % controls.length).focus();
});
document.querySelector("[data-refused]")?.showPopover();

// A double click sends a form once.
addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented) return;
  if (form.hasAttribute("aria-busy")) return event.preventDefault();
  form.setAttribute("aria-busy", "true");
  if (form.hasAttribute("data-upload")) {
    event.preventDefault();
    upload(form);
  }
});
addEventListener("pageshow", () => {
  document.querySelectorAll("[aria-busy]").forEach((form) => form.removeAttribute("aria-busy"));
});
document.querySelectorAll("[data-upload]").forEach(acceptDrops);
document.querySelectorAll("[data-plan]").forEach(followDryRun);
