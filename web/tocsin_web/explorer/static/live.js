// Replaces the page's content when the ledger changes. Every page also works without this.
"use strict";

const POLL_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 20000;
const main = document.querySelector("main");
const pause = document.querySelector("#pause");
const connection = document.querySelector("#connection");
let paused = false;

// What tells a link or a scrolling box from the others, before and after the content is replaced.
function identity(stop) {
  const heading = stop.closest("section")?.querySelector("h2")?.textContent;
  return `${heading} ${stop.getAttribute("href") ?? stop.getAttribute("aria-label")}`;
}

const stops = (name) => [...main.querySelectorAll("a, [tabindex]")].filter((stop) => identity(stop) === name);

function replaceContent(fresh) {
  const focused = main.contains(document.activeElement) && identity(document.activeElement);
  const place = focused && stops(focused).indexOf(document.activeElement);
  const scrolled = [...main.querySelectorAll(".scroll")].map((box) => [identity(box), box.scrollLeft]);

  main.replaceChildren(...fresh.querySelector("main").childNodes);
  document.body.dataset.version = fresh.body.dataset.version;
  document.title = fresh.title;

  for (const [name, left] of scrolled) if (left) stops(name)[0]?.scrollTo({ left });
  if (focused) (stops(focused)[place] ?? stops(focused)[0] ?? main).focus({ preventScroll: true });
}

const ask = (address) => fetch(address, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
const hashes = (within, text) => [...within.querySelectorAll("code")].filter((code) => code.textContent === text);

// Gives what the reader must be told, if anything.
async function update() {
  const answer = await ask("/version");
  if (!answer.ok) throw new Error(answer.statusText);
  if ((await answer.text()) === document.body.dataset.version) return "";
  const fresh = new DOMParser().parseFromString(await (await ask(location.href)).text(), "text/html");
  if (paused) return "";

  // Replacing the text drops a selection that is about to be copied. A click selects a hash, which can be found again.
  const selection = getSelection();
  const selecting = !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(main);
  const text = selecting && selection.toString().trim();
  const place = selecting && hashes(main, text).findIndex((code) => selection.containsNode(code, true));
  if (selecting && (place < 0 || !hashes(fresh, text).length)) {
    return "The ledger has moved on. This page waits while text is selected: click elsewhere to update it.";
  }
  replaceContent(fresh);
  if (selecting) selection.selectAllChildren(hashes(main, text)[place] ?? hashes(main, text)[0]);
  return "";
}

async function poll() {
  if (!paused && !document.hidden) {
    const news = await update().catch(() => "The explorer is not answering, so this page may be out of date.");
    if (connection.textContent !== news) connection.textContent = news;
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

if (pause) {
  pause.hidden = false;
  pause.addEventListener("click", () => {
    paused = !paused;
    pause.textContent = paused ? "Resume updates" : "Pause updates";
  });
}
setTimeout(poll, POLL_MILLISECONDS);
