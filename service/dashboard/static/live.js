// Keeps parts of a page fresh by asking the server for them again. No markup is made here.
"use strict";

const REFRESH_MS = 2000;
const TYPING_MS = 150;

// Resolves when the request has ended, with `response` null if no page came. XMLHttpRequest
// parses the answer itself, so the content security policy can forbid all parsing of strings.
function ask(url, { body, part, onprogress } = {}) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open(body ? "POST" : "GET", url);
    request.responseType = "document";
    if (part) request.setRequestHeader("X-Part", part);
    if (onprogress) request.upload.onprogress = onprogress;
    else request.timeout = 60000;
    request.onloadend = () => resolve(request);
    request.send(body);
  });
}

// Changes only what differs, so that the focus and a selection survive.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id || !old.attributes) {
    old.replaceWith(fresh);
    return;
  }
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  after.forEach((child, at) => (before[at] ? morph(before[at], child) : old.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

// The page that came, or null. If the session has ended, a reload leads to the sign-in form.
function pageOf(request) {
  const page = request.status === 200 ? request.response : null;
  if (page?.querySelector(".sign-in")) location.reload();
  document.getElementById("offline").hidden = page !== null;
  return page;
}

async function refresh() {
  const started = performance.now();
  const page = document.hidden ? null : pageOf(await ask(location.href));
  for (const part of page ? document.querySelectorAll("[data-live]") : []) {
    const fresh = page.getElementById(part.id);
    if (fresh && !part.querySelector(":popover-open")) morph(part, fresh);
  }
  if (page && page.title !== document.title) {
    document.title = page.title;
    document.getElementById("done")?.remove();
  }
  // A slow service is asked less often.
  setTimeout(refresh, Math.max(REFRESH_MS, 5 * (performance.now() - started)));
}

function searchAsYouType(form) {
  const list = document.getElementById(form.dataset.search);
  let timer;
  let latest;
  let shown = location.search;

  async function show(url, remember) {
    const asked = (latest = ask(url, { part: list.dataset.part }));
    const fresh = pageOf(await asked)?.getElementById(list.id);
    if (asked !== latest || !fresh) return;
    morph(list, fresh);
    history[remember](null, "", url);
    shown = location.search;
  }

  const search = () => show(`?${new URLSearchParams(new FormData(form))}`, "replaceState");
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    search();
  });
  list.addEventListener("click", async (event) => {
    const link = event.target.closest(".pager a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    await show(link.search || "?", "pushState");
    list.querySelector("tbody a")?.focus({ preventScroll: true });
    form.scrollIntoView();
  });
  addEventListener("popstate", () => location.search !== shown && location.reload());
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.closest("input, textarea, select")) return;
    event.preventDefault();
    form.elements.search.focus();
  });
}

// A notice belongs to the action just taken, and not to a reload or a bookmark.
if (document.getElementById("done")) history.replaceState(null, "", location.pathname);
if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MS);
document.querySelectorAll("[data-search]").forEach(searchAsYouType);
