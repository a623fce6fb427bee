// Draws the cards that reporting/cards.py makes. Users' names only ever go in as text.
"use strict";
const CARDS_AT_ONCE = 60;
const player = new Audio();
let playing = null;

function element(parent, tag, attributes = {}, text = "") {
  const isDrawn = ["svg", "rect", "polyline"].includes(tag);
  const made = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

function clock(seconds) {
  const time = new Date(Math.round(seconds * 1000) % 3600000).toISOString().slice(14, 22);
  return seconds < 3600 ? time : `${Math.floor(seconds / 3600)}:${time}`;
}

function stop() {
  player.pause();
  if (!playing) return;
  playing.head.remove();
  playing.button.textContent = playing.caption;
  playing = null;
}

function play(plot, button, excerpt, from, until) {
  stop();
  const own = (playing = { button, caption: button.textContent, head: element(plot, "div", { class: "playhead" }) });
  button.textContent = "Stop";
  player.src = excerpt.sound;
  player.currentTime = (from - excerpt.start) / excerpt.speed;
  player.play().catch(() => playing === own && stop());
  (function follow() {
    if (playing !== own) return;
    const now = excerpt.start + player.currentTime * excerpt.speed;
    own.head.style.left = `${(100 * (now - excerpt.start)) / (excerpt.end - excerpt.start)}%`;
    player.ended || now >= until ? stop() : setTimeout(follow, 20);
  })();
}

function drawLane(plot, lane, place) {
  const row = element(plot, "div", { class: "lane" });
  const svg = element(row, "svg", { viewBox: "0 0 100 50", preserveAspectRatio: "none" });
  for (const [side, top] of [["truth", 1], ["found", 39]]) {
    let lastEnd = -Infinity, level = 0;
    for (const [onset, offset] of lane[side]) {
      // Events that touch go on two levels by turns, so that they can be counted.
      level = place(onset) - lastEnd < 1 ? 1 - level : 0;
      lastEnd = place(offset);
      const width = Math.max(lastEnd - place(onset), 0.3);
      element(svg, "rect", { class: side, x: place(onset), y: top + 5.5 * level, width, height: 4.5 });
    }
  }
  const points = lane.curve.map((score, n) => `${(100 * (n + 0.5)) / lane.curve.length},${37 - 0.24 * score}`);
  element(svg, "polyline", { class: "curve", points: points.join(" ") });
  element(row, "span", {}, lane.label);
}

function drawCard(parent, card, excerpt) {
  const length = excerpt.end - excerpt.start, place = (time) => (100 * (time - excerpt.start)) / length;
  const figure = element(parent, "figure", { class: "card" }), caption = element(figure, "figcaption");
  const isEvent = "onset" in card;
  element(caption, "b", {}, isEvent ? card.label : card.recording);
  if (card.kind !== "detection") element(caption, "span", { class: "kind" }, card.kind);
  if (isEvent) {
    const facts = [clock(card.onset), `${(card.offset - card.onset).toPrecision(3)} s`];
    if (card.confidence !== null) facts.push(`confidence ${card.confidence.toFixed(3)}`);
    element(figure, "div", { class: "facts note" }, facts.join(" · "));
  }
  const plot = element(figure, "div", { class: "plot" });
  if (excerpt.picture) {
    element(plot, "img", { src: excerpt.picture, alt: "Spectrogram" });
    for (const [kilohertz, height] of Object.entries(excerpt.ticks)) {
      element(plot, "span", { class: "tick" }, `${kilohertz} kHz`).style.top = `${8 * (1 - height) - 0.5}rem`;
    }
  } else element(plot, "p", { class: "note" }, excerpt.lack);
  for (const lane of card.lanes) drawLane(plot, lane, place);
  if (isEvent) {
    const style = element(plot, "div", { class: "focus" }).style;
    Object.assign(style, { left: `${place(card.onset)}%`, right: `${100 - place(card.offset)}%` });
  }
  const times = element(figure, "div", { class: "times note" });
  for (const text of [clock(excerpt.start), isEvent ? card.recording : "", clock(excerpt.end)]) {
    element(times, "span", {}, text);
  }
  if (!excerpt.sound) return;
  const pace = excerpt.speed < 1 ? ` ${Math.round(1 / excerpt.speed)}× slower` : excerpt.speed > 1 ? ` ${excerpt.speed}× faster` : "";
  const button = element(caption, "button", {}, `Play${pace}`);
  const from = isEvent ? Math.max(card.onset - length / 8, excerpt.start) : excerpt.start;
  const until = isEvent ? card.offset + length / 8 : excerpt.end;
  button.onclick = () => (playing?.button === button ? stop() : play(plot, button, excerpt, from, until));
  plot.onclick = (click) => {
    const box = plot.getBoundingClientRect();
    play(plot, button, excerpt, excerpt.start + (length * (click.clientX - box.left)) / box.width, excerpt.end);
  };
}

function showCards(parent, { cards, excerpts }, withControls) {
  const controls = element(parent, "div", withControls ? { class: "controls" } : { hidden: "" });
  const grid = element(parent, "div", { class: "cards" }), more = element(parent, "button", {}, "Show more");
  const recordings = new Map([...new Set(cards.map((card) => card.recording))].map((name, n) => [name, n]));
  const orders = {
    time: (a, b) => recordings.get(a.recording) - recordings.get(b.recording) || a.onset - b.onset,
    "highest confidence": (a, b) => (b.confidence ?? -1) - (a.confidence ?? -1),
    "lowest confidence": (a, b) => (a.confidence ?? 2) - (b.confidence ?? 2),
  };

  function menu(title, choices) {
    const label = element(controls, "label", choices.length > 2 ? {} : { hidden: "" }, `${title} `);
    const select = element(label, "select", { name: title.toLowerCase() });
    for (const [text] of choices) element(select, "option", {}, text);
    select.onchange = () => {
      refresh();
      if (parent.getBoundingClientRect().top < 0) parent.scrollIntoView();
    };
    return () => choices[select.selectedIndex][1];
  }
  function filter(title, key, extra = []) {
    const counts = new Map();
    for (const card of cards) counts.set(card[key], (counts.get(card[key]) ?? 0) + 1);
    const each = [...counts].sort().map(([value, count]) => [`${value} (${count})`, (card) => card[key] === value]);
    return menu(title, [["all", () => true], ...extra, ...each]);
  }
  const isError = (card) => !["hit", "detection"].includes(card.kind);
  const filters = [
    filter("Class", "label"),
    filter("Kind", "kind", cards.some(isError) ? [[`errors (${cards.filter(isError).length})`, isError]] : []),
    filter("Recording", "recording"),
  ];
  const order = menu("Sort", Object.entries(orders)), status = element(controls, "span", { class: "note status" });
  let chosen = [];

  function showMore() {
    const shown = grid.children.length;
    for (const card of chosen.slice(shown, shown + CARDS_AT_ONCE)) drawCard(grid, card, excerpts[card.excerpt]);
    more.hidden = grid.children.length === chosen.length;
    status.textContent = `${grid.children.length} of ${chosen.length} shown`;
  }
  function refresh() {
    stop();
    chosen = cards.filter((card) => filters.every((chosenFilter) => chosenFilter()(card)));
    if (withControls) chosen.sort(order());
    grid.replaceChildren();
    showMore();
  }
  more.onclick = showMore;
  refresh();
}
