// The pages work without this. It keeps them fresh, says when they are not, and reads values off a chart.
"use strict";

const ANSWER_MS = 15000;
const everyMs = 1000 * document.body.dataset.refresh;
const byId = (id) => document.getElementById(id);
let timer, asked = 0, answeredAt = Date.now();

function showStale(isStale) {
  document.body.classList.toggle("stale", isStale);
  byId("stale").hidden = !isStale;
}

// Nothing is taken from under somebody who is writing a note or reading a chart.
function isInUse(part) {
  return part.querySelector("details[open], input:focus, select:focus, [data-readouts]:is(:hover, :focus-visible)")
    || [...part.querySelectorAll("input[name=note]")].some((input) => input.value);
}

function renew(part, fresh) {
  if (!fresh || isInUse(part) || part.isEqualNode(fresh)) return;
  const stops = (within) => [...within.querySelectorAll("a, button, summary, [tabindex]")];
  const focused = stops(part).indexOf(document.activeElement), href = document.activeElement.href;
  part.replaceWith(fresh);
  if (focused < 0) return;
  (stops(fresh).find((each) => href && each.href === href) ?? stops(fresh)[focused])?.focus({ preventScroll: true });
}

async function refresh() {
  const turn = ++asked;
  clearTimeout(timer);
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(ANSWER_MS) });
    if (reply.redirected) return location.reload();  // the session has ended
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (turn !== asked) return;
    document.title = fresh.title;
    for (const part of document.querySelectorAll("[data-live]")) renew(part, fresh.getElementById(part.id));
    answeredAt = Date.now();
    showStale(false);
  } catch {
    if (turn !== asked) return;
    showStale(true);
  }
  timer = setTimeout(refresh, everyMs);
}

if (everyMs) {
  timer = setTimeout(refresh, everyMs);
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return;
    if (Date.now() - answeredAt > everyMs + ANSWER_MS) showStale(true);  // a phone that has slept
    refresh();
  });
}

byId("search")?.addEventListener("input", ({ target }) => {
  history.replaceState(null, "", target.value ? `?${new URLSearchParams({ q: target.value })}` : location.pathname);
  clearTimeout(timer);
  asked++;
  timer = setTimeout(refresh, 200);
});

function readOff(plot, choose) {
  const points = (plot.points ??= JSON.parse(plot.dataset.readouts));
  if (!points.length) return;
  plot.at = Math.max(0, Math.min(points.length - 1, choose(points, plot.at ?? points.length)));
  const [x, y, text] = points[plot.at], cursor = plot.querySelector(".cursor"), [line, dot] = cursor.children;
  for (const [mark, name] of [[line, "x1"], [line, "x2"], [dot, "cx"]]) mark.setAttribute(name, `${x}%`);
  dot.setAttribute("cy", `${y}%`);
  cursor.setAttribute("visibility", "visible");
  byId("readout").textContent = text;
  byId("readout").classList.remove("quiet");
}

function point({ target, clientX }) {
  const plot = target.closest("[data-readouts]");
  if (!plot) return;
  const box = plot.getBoundingClientRect(), x = (100 * (clientX - box.left)) / box.width;
  const isNearer = (one, other) => Math.abs(one[0] - x) < Math.abs(other[0] - x);
  readOff(plot, (points) => points.reduce((best, each, at) => (isNearer(each, points[best]) ? at : best), 0));
}

document.addEventListener("pointermove", point);
document.addEventListener("pointerdown", point);
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity }[event.key];
  if (!step || !event.target.matches("[data-readouts]")) return;
  event.preventDefault();
  readOff(event.target, (_, at) => at + step);
});

if (byId("print")) {
  byId("print").hidden = false;
  byId("print").addEventListener("click", () => print());
}
