// Every page works without this script. It keeps a page current, and lets the arrow keys walk the fleet map.
"use strict";

const SETTLE_MS = 1500; // A button that has just appeared or moved is not the one that a click was meant for.
const NOTICE_MS = 10000;
const CHARTS_MS = 12000;
const SILENCE_MS = 40000; // The server says something every 15 s.

const $ = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function read(url) {
  const reply = await fetch(url, { redirect: "manual", signal: AbortSignal.timeout(SILENCE_MS) });
  if (reply.type === "opaqueredirect") location.assign(location.pathname + location.search); // to sign in again
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!page.getElementById("top")) throw new Error(`not one of our pages: ${reply.status}`);
  return page;
}

// Makes `old` like `next` in place, so that focus, typed text and open panels survive.
function morph(old, next) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  const typedInto = old.matches("input:not([type=hidden]), select");
  if (typedInto || old.hasAttribute("data-keep") || old.isEqualNode(next)) return;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    if (name === "open" || name === "disabled" || old.getAttribute(name) === next.getAttribute(name)) continue;
    if (next.hasAttribute(name)) old.setAttribute(name, next.getAttribute(name));
    else old.removeAttribute(name);
  }
  morphChildren(old, next);
}

function morphChildren(old, next) {
  const key = (node) => node.getAttribute?.("id") ?? "";
  const wanted = new Set([...next.children].map(key));
  for (const child of [...old.children]) if (key(child) && !wanted.has(key(child))) child.remove();
  const named = new Map([...old.children].filter(key).map((child) => [key(child), child]));
  let at = old.firstChild;
  for (const child of [...next.childNodes]) {
    const match = key(child) ? named.get(key(child)) : at && !key(at) && at;
    if (!match || match.nodeName !== child.nodeName) {
      old.insertBefore(child, at);
      continue;
    }
    // What lies between goes, rather than the match moving, which would cost it its focus.
    while (at && at !== match && !key(at)) [at] = [at.nextSibling, at.remove()];
    if (at === match) at = at.nextSibling;
    else old.insertBefore(match, at);
    morph(match, child);
  }
  while (at) [at] = [at.nextSibling, at.remove()];
}

function steadily(change) {
  const buttons = () => [...document.querySelectorAll("[data-steady] button")];
  const top = (button) => button.getBoundingClientRect().top;
  const before = new Map(buttons().map((button) => [button, top(button)]));
  change();
  for (const button of buttons().filter((one) => !(Math.abs(before.get(one) - top(one)) < 8))) {
    button.disabled = true;
    clearTimeout(button.settling);
    button.settling = setTimeout(() => (button.disabled = false), SETTLE_MS);
  }
}

let stale = false;
let refreshing = false;

async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale && !document.hidden) {
    stale = false;
    const began = performance.now();
    try {
      const page = await read(location.href);
      steadily(() => {
        morph(document.body, page.body);
        $("offline").hidden = true;
      });
      document.title = page.title;
    } catch {
      $("offline").hidden = false;
      stale = true;
    }
    // The slower a page is, the more seldom it is read.
    await sleep(Math.min(10000, Math.max(1000, 5 * (performance.now() - began))));
  }
  refreshing = false;
}

let source;
let silence;

// A hidden tab lets go of its stream, because a browser has only six connections to one server.
function listen() {
  const again = (ms) => {
    clearTimeout(silence);
    silence = setTimeout(() => (refresh(), listen()), ms);
  };
  source?.close();
  clearTimeout(silence);
  if (document.hidden) return;
  source = new EventSource("/live");
  source.onmessage = () => (again(SILENCE_MS), refresh());
  source.onerror = () => (source.close(), again(3000));
  again(SILENCE_MS);
}

async function plot() {
  for (; ; await sleep(CHARTS_MS)) {
    if (document.hidden || !$("charts")?.dataset.source) continue;
    const drawn = (await read($("charts").dataset.source).catch(() => null))?.getElementById("charts");
    if (drawn && $("charts")) morphChildren($("charts"), drawn);
  }
}

function walk(event) {
  const map = event.target.closest?.("#map");
  if (!map || event.altKey || event.ctrlKey || event.metaKey) return;
  const cells = [...map.querySelectorAll("a")];
  const at = cells.indexOf(event.target);
  const rack = event.target.closest(".rack");
  const nextRack = cells.findIndex((cell, index) => index > at && !rack?.contains(cell));
  const lastRack = cells.findLast((cell, index) => index < at && !rack.contains(cell))?.closest(".rack");
  const to = {
    ArrowRight: cells[at + 1],
    ArrowLeft: cells[at - 1],
    ArrowDown: cells[nextRack],
    ArrowUp: lastRack?.querySelector("a"),
    Home: cells[0],
    End: cells.at(-1),
  }[event.key];
  if (!to) return;
  event.preventDefault();
  to.focus();
}

// The lab's link has its token after the #, which a browser never sends. Only on this machine does it sign in unasked.
function signIn() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  $("sign-in").elements.token.value = token;
  if (["127.0.0.1", "localhost", "[::1]"].includes(location.hostname)) $("sign-in").submit();
}

if ($("sign-in")) {
  signIn();
  addEventListener("hashchange", signIn);
}
if ("live" in document.body.dataset) {
  const address = new URL(location.href);
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
  document.addEventListener("visibilitychange", listen);
  document.addEventListener("keydown", walk);
  listen();
  plot();
  setTimeout(() => steadily(() => $("answer").querySelector(".ok")?.remove()), NOTICE_MS);
}
