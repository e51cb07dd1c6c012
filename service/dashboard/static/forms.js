// Comforts for forms, all of which also work without this. It uses the functions of live.js.
"use strict";

const PATCH_WAIT_MS = 1000;

function acceptDrops(form) {
  const zone = form.querySelector(".drop");
  const input = form.elements.file;
  const prompt = zone.querySelector("strong").textContent;
  let guessedName = "";

  function showChoice() {
    const [file] = input.files;
    zone.querySelector("strong").textContent = file?.name ?? prompt;
    const limit = Number(input.dataset.limit);
    const tooLarge = `This file is over the limit of ${limit.toLocaleString("en")} bytes.`;
    input.setCustomValidity(file?.size > limit ? tooLarge : "");
    const name = form.elements.model;
    if (name?.value === guessedName || name?.value === "") {
      const stem = (file?.name ?? "").replace(/\.[^.]*$/, "");
      name.value = guessedName = stem.replace(/[^\w.+-]+/g, "-").replace(/^[_.+-]+/, "");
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

// Marks the fields that the service's answer has marked. A file that it refused is let go.
function copyMistakes(form, answer) {
  form.querySelectorAll(".mistake").forEach((words) => words.remove());
  for (const control of form.querySelectorAll("[name]")) {
    const words = answer?.getElementById(`mistake-${control.name}`);
    control.ariaInvalid = words ? "true" : null;
    control.setAttribute("aria-describedby", words?.id ?? "");
    if (words) control.closest("label").after(words);
  }
  if (form.elements.file?.ariaInvalid) {
    form.elements.file.value = "";
    form.elements.file.dispatchEvent(new Event("change"));
  }
  form.querySelector("[aria-invalid]")?.focus();
}

// Sends a form without leaving the page, since a new page could not offer the chosen file again.
// Gives the request if it was carried out, and otherwise says why not. The page is asked for first,
// so that a new sign-in in another tab lets the same form go.
async function sendInPlace(form, onprogress) {
  complain(form, "");
  let request = await ask(location.pathname);
  const key = request.response?.querySelector("#upload [name=form_key]");
  if (key) {
    form.elements.form_key.value = key.value;
    request = await ask(location.pathname, { body: new FormData(form), onprogress });
  }
  const answer = request.response;
  const isSignedOut = Boolean(answer?.querySelector(".sign-in"));
  if (key && request.status === 200 && !isSignedOut) return request;
  form.removeAttribute("aria-busy");
  copyMistakes(form, answer);
  const said = isSignedOut
    ? "Your sign-in has ended, so nothing was done. Sign in in another tab, then send this again."
    : answer?.getElementById("problem")?.textContent;
  complain(form, said ?? "It did not get through. Check the connection, and try again.");
  return null;
}

async function upload(form) {
  const meter = form.querySelector("progress");
  meter.hidden = false;
  const request = await sendInPlace(form, ({ loaded, total }) => (meter.value = loaded / total));
  if (request) location.assign(request.responseURL);
  else meter.hidden = true;
}

// The page becomes that of the new name, and its upload form keeps what was typed and chosen.
async function rename(dialog) {
  const request = await sendInPlace(dialog);
  if (!request) return;
  const answer = request.response;
  const [kept, fresh] = [document, answer].map((page) => page.getElementById("upload"));
  morph(kept.elements.parent, fresh.elements.parent);
  fresh.remove();
  while (kept.previousSibling) kept.previousSibling.remove();
  kept.before(...answer.getElementById("main").children);
  history.replaceState(null, "", new URL(request.responseURL).pathname);
  document.title = answer.title;
  document.getElementById("done").focus();
}

// A dry run is asked for again until its patches are made, and is void once the plan is edited.
async function followDryRun(form) {
  const result = document.getElementById("dry-run");
  let isStale = false;
  form.elements.timezone.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  form.addEventListener("submit", () => {
    // Back from the dry run then returns to the plan as it was typed.
    const typed = new URLSearchParams(new FormData(form));
    typed.delete("dry_run");
    history.replaceState(null, "", `?${typed}`);
  });
  if (!result.matches(".answered")) return;
  form.addEventListener("input", () => {
    isStale = true;
    document.getElementById("stale").hidden = false;
    result.querySelector("button").disabled = true;
  });
  while (!isStale && result.hasAttribute("data-pending")) {
    await pause(PATCH_WAIT_MS);
    const page = await fetchPage(location.href, { isWanted: () => !isStale });
    const fresh = page?.querySelector("#dry-run.answered");
    if (fresh) renew(result, fresh);
  }
}

// A dialog takes the focus to its first mistake, its first field or Cancel, and keeps it until it
// closes. It then forgets what was typed. After a refusal that is in the page, which is loaded anew.
const controlsOf = (dialog) => [...dialog.querySelectorAll("a, input:not([type=hidden]), select, textarea, button")];
addEventListener("toggle", ({ target, newState }) => {
  if (!target.matches(".ask")) return;
  const first = target.querySelector("[aria-invalid]") ?? controlsOf(target).find((node) => !node.matches("a"));
  if (newState === "open") first.focus();
  else if (target.hasAttribute("data-refused")) location.reload();
}, { capture: true });
addEventListener("beforetoggle", ({ target }) => {
  if (!target.matches(".ask")) return;
  target.reset();
  if (target.id !== "ask-rename" || target.hasAttribute("data-refused")) return;
  copyMistakes(target, null);
  complain(target, "");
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
  const send = { upload, "ask-rename": rename }[form.id];
  if (!send) return;
  event.preventDefault();
  send(form);
});
addEventListener("pageshow", () => {
  document.querySelectorAll("[aria-busy]").forEach((form) => form.removeAttribute("aria-busy"));
});
document.querySelectorAll("[data-upload]").forEach(acceptDrops);
document.querySelectorAll("[data-plan]").forEach(followDryRun);
