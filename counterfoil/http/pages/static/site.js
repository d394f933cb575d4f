// Every page works without this. It adds the phone's menu, countdowns and live updates.
"use strict";

const menu = document.querySelector("button.menu");
if (menu) {
  document.body.classList.add("has-menu");
  menu.addEventListener("click", () => {
    menu.setAttribute("aria-expanded", menu.getAttribute("aria-expanded") === "false");
  });
}

// <span data-countdown="60"> counts down, and then disables its form's buttons.
for (const clock of document.querySelectorAll("[data-countdown]")) {
  const end = Date.now() + 1000 * clock.dataset.countdown;
  const timer = setInterval(() => {
    clock.textContent = Math.max(0, Math.round((end - Date.now()) / 1000));
    if (Date.now() < end) return;
    clearInterval(timer);
    for (const button of clock.closest("form")?.querySelectorAll("button") ?? []) button.disabled = true;
  }, 250);
}

async function refresh(selector) {
  if (!document.querySelector(selector)) return;
  const answer = await fetch(location.href);
  if (!answer.ok) return;
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  for (const old of document.querySelectorAll(selector)) {
    const fresh = page.getElementById(old.id);
    if (fresh) old.replaceWith(fresh);
  }
}

// An element with an id and data-poll is fetched again each second, until it comes without it.
setInterval(() => document.hidden || refresh("[data-poll]"), 1000);

// One with data-live is fetched again whenever something happens to the user.
const navigation = document.getElementById("navigation");
async function updateCounts() {
  for (const count of navigation.querySelectorAll(".count")) {
    const response = await fetch(count.dataset.url);
    if (!response.ok) continue;
    count.textContent = (await response.json()).data[count.id];
    count.hidden = count.textContent === "0";
  }
}

// Only a tab that is in view listens, since a browser has few connections to a host.
let events, pending;
function listen() {
  events?.close();
  if (document.hidden) return;
  updateCounts();
  events = new EventSource("/get/events/stream");
  for (const topic of navigation.dataset.topics.split(" ")) events.addEventListener(topic, happened);
}
function happened() {
  pending ??= setTimeout(() => {
    pending = null;
    updateCounts();
    refresh("[data-live]");
  }, 500);
}
if (navigation) {
  listen();
  document.addEventListener("visibilitychange", listen);
  addEventListener("pagehide", () => events?.close());
}
