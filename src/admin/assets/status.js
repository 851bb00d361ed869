// Refreshes the status page periodically and on search input, by fetching the page again. The
// server renders and escapes all markup.
"use strict";

const REFRESH_INTERVAL_MS = 5000;
const DEBOUNCE_MS = 200;
const TIMEOUT_MS = 10000;

const searchForm = document.querySelector("form");
const offlineAlert = document.getElementById("offline");
let latestRequestId = 0;
let debounceTimer;

async function loadPage() {
  const requestId = ++latestRequestId;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error(response.statusText);
    const newDocument = new DOMParser().parseFromString(await response.text(), "text/html");
    if (requestId !== latestRequestId) return;
    for (const element of document.querySelectorAll("[data-live]")) {
      element.replaceChildren(...newDocument.getElementById(element.id).childNodes);
    }
    offlineAlert.hidden = true;
  } catch {
    if (requestId === latestRequestId) offlineAlert.hidden = false;
  }
}

// Replacing the content would clear the text selection or the keyboard focus.
function hasSelectionOrFocus() {
  return !getSelection().isCollapsed || document.querySelector("[data-live] :focus-visible");
}

async function refreshPage() {
  if (!document.hidden && !hasSelectionOrFocus()) await loadPage();
  setTimeout(refreshPage, REFRESH_INTERVAL_MS);
}

searchForm.addEventListener("input", () => {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(() => {
    history.replaceState(null, "", `?${new URLSearchParams(new FormData(searchForm))}`);
    loadPage();
  }, DEBOUNCE_MS);
});

setTimeout(refreshPage, REFRESH_INTERVAL_MS);
