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

// The focus follows its control to wherever that is now. If the control has gone, the focus stays
// on the part, and never passes to another button that a key press would then set off.
function renew(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const identity = (node) => node.id || node.rel || node.getAttribute("href") || node.textContent;
  const wanted = focused && identity(focused);
  fresh.tabIndex = -1;
  morph(part, fresh);
  if (!focused || (focused.isConnected && identity(focused) === wanted)) return;
  const controls = [...part.querySelectorAll("a, button")].filter((node) => node.checkVisibility());
  (controls.find((node) => identity(node) === wanted) ?? part).focus({ preventScroll: true });
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Asks until the service answers, and gives the page, or null once it is no longer wanted. Where the
// answer is a refusal or the sign-in form, the browser goes there, unless a dialog would be lost.
async function fetchPage(url, { part, isWanted = () => true } = {}) {
  while (isWanted()) {
    const { status, response } = await ask(url, { part });
    const isDown = !response || status === 429 || status >= 500;
    document.getElementById("offline").hidden = !isDown;
    if (!isDown && isWanted()) {
      if (status === 200 && !response.querySelector(".sign-in")) return response;
      if (!document.querySelector(":popover-open")) {
        history.replaceState(null, "", url);
        location.reload();
      }
    }
    await pause(REFRESH_MS);
  }
  return null;
}

async function refresh() {
  const started = performance.now();
  const page = await fetchPage(location.href, { isWanted: () => !document.hidden });
  for (const part of page ? document.querySelectorAll("[data-live]") : []) {
    const fresh = page.getElementById(part.id);
    if (fresh && !part.querySelector(":popover-open")) renew(part, fresh);
  }
  if (page && page.title !== document.title) {
    document.title = page.title;
    const notice = document.getElementById("done");
    if (notice === document.activeElement) document.getElementById("main").focus({ preventScroll: true });
    notice?.remove();
  }
  // A slow service is asked less often.
  const took = Math.min(performance.now() - started, REFRESH_MS * 3);
  setTimeout(refresh, Math.max(REFRESH_MS, 5 * took));
}

function searchAsYouType(form) {
  const list = document.getElementById(form.dataset.search);
  let timer;
  let latest;
  let shown = location.search;

  async function show(url, remember) {
    const asked = (latest = {});
    const page = await fetchPage(url, { part: list.dataset.part, isWanted: () => asked === latest });
    if (!page) return;
    renew(list, page.getElementById(list.id));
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
    const direction = link.rel;
    await show(link.search || "?", "pushState");
    const pages = document.getElementById("pages");
    (pages.querySelector(`[rel=${direction}]`) ?? pages).focus({ preventScroll: true });
    form.scrollIntoView();
  });
  addEventListener("popstate", () => location.search !== shown && location.reload());
}

addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (!search || event.key !== "/" || event.target.closest("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});

// A notice belongs to the action just taken, and not to a reload or a bookmark.
if (document.getElementById("done")) history.replaceState(null, "", location.pathname);
// Back to a page that answered a form, or a reload of it, must not send that form again.
if (document.body.hasAttribute("data-posted")) history.replaceState(null, "", location.href);
if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MS);
document.querySelectorAll("[data-search]").forEach(searchAsYouType);
// A proxy may add a prefix, or HTTPS, that the service does not know of.
for (const server of document.querySelectorAll("[data-server]:not([data-server=''])")) {
  const address = new URL(server.dataset.server, location).href.replace(/\/$/, "");
  if (/^[\w:/.%-]+$/.test(address)) server.textContent = address;
}
