"use strict";
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const blocks = data.blocks.map(([[name, detail, laterNames], arena, offset, size, start, end, shorter], index) => ({
  name, detail, arena, offset, size, start, end,
  labels: [name, ...shorter],
  low: data.floors[arena] + offset,
  colour: data.colours[index % data.colours.length],
  words: `${name} ${detail} ${laterNames}`.toLowerCase(),
}));
const whole = { time: [0, data.length], bytes: [0, Math.max(1, data.floors.at(-1))] };
const [map, curve, details, search] = ["map", "curve", "details", "search"].map(element);
const LEFT = 76, EDGE = 8, BOTTOM = 20;

let view = structuredClone(whole);
let matches = null, nextMatch = 0, hovered = null, drag = null, isDrawPending = false;

function size(bytes) {
  const power = Math.min(6, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const number = power ? Number((bytes / 1024 ** power).toPrecision(4)) : Math.round(bytes);
  return `${number} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

const timeLabel = (time) => String(BigInt(data.origin) + BigInt(Math.floor(time)));

// Converts between a canvas's pixels and the time and bytes that it shows.
function scale(canvas) {
  const [[t0, t1], [b0, b1]] = [view.time, canvas === map ? view.bytes : whole.bytes];
  const width = canvas.clientWidth - LEFT - EDGE, height = canvas.clientHeight - EDGE - BOTTOM;
  return {
    width, height,
    x: (time) => LEFT + ((time - t0) / (t1 - t0)) * width,
    y: (byte) => EDGE + (1 - (byte - b0) / (b1 - b0)) * height,
    time: (x) => t0 + ((x - LEFT) / width) * (t1 - t0),
    byte: (y) => b0 + (1 - (y - EDGE) / height) * (b1 - b0),
  };
}

// Clears a canvas, labels its axes, and clips to its plot.
function prepare(canvas, ticks) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d"), at = scale(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "11px monospace", fillStyle: "#555", textBaseline: "middle", textAlign: "right" });
  // Multiples of a power of two are round in every unit of bytes.
  const [low, high] = canvas === map ? view.bytes : whole.bytes;
  const spacing = 2 ** Math.max(0, Math.ceil(Math.log2((high - low) / ticks)));
  for (let tick = 0; tick <= ticks; tick++) {
    const byte = (Math.ceil(low / spacing) + tick) * spacing;
    if (byte <= high) pen.fillText(size(byte), LEFT - 6, at.y(byte));
  }
  pen.textAlign = "left";
  const step = Math.max(1, 10 ** Math.ceil(Math.log10((view.time[1] - view.time[0]) / 12)));
  for (let time = Math.ceil(view.time[0] / step) * step; time < view.time[1]; time += step) {
    const fits = at.x(time) + pen.measureText(timeLabel(time)).width <= canvas.clientWidth;
    if (fits) pen.fillText(timeLabel(time), at.x(time), EDGE + at.height + 11);
  }
  pen.rect(LEFT, EDGE, at.width, at.height);
  pen.fillStyle = "#f4f4f4";
  pen.fill();
  pen.clip();
  return [pen, at];
}

function drawBlock(pen, at, block) {
  const x = Math.max(LEFT, at.x(block.start)), width = Math.min(LEFT + at.width, at.x(block.end)) - x;
  const y = Math.max(EDGE, at.y(block.low + block.size)), height = Math.min(EDGE + at.height, at.y(block.low)) - y;
  if (width <= 0 || height <= 0) return;
  const isMatch = matches?.has(block), least = isMatch ? 2 : 0.5;
  pen.fillStyle = !matches ? block.colour : isMatch ? "#f08a24" : "#ddd";
  pen.fillRect(x, y, Math.max(least, width - (width > 4)), Math.max(least, height - (height > 4)));
  const room = Math.floor((width - 8) / 6.7);
  if (height >= 14 && room >= Math.min(8, block.name.length)) {
    pen.fillStyle = "#222";
    const label = block.labels.find((label) => label.length <= room) ?? `…${block.labels.at(-1).slice(1 - room)}`;
    pen.fillText(label, x + 4, y + height / 2);
  }
  if (block === hovered) pen.strokeRect(x, y, width, height);
}

function drawMap() {
  const [pen, at] = prepare(map, 8);
  for (const block of blocks) if (!matches?.has(block)) drawBlock(pen, at, block);
  for (const block of matches ?? []) drawBlock(pen, at, block);
  pen.fillStyle = "#555";
  for (const floor of data.floors.slice(1, -1)) pen.fillRect(LEFT, at.y(floor), at.width, 1);
  const waves = data.waves.filter((time) => time > view.time[0] && time < view.time[1]);
  pen.fillStyle = "#0002";
  // Lines closer than a few pixels would only darken the map.
  if (element("waves").checked && waves.length < at.width / 4) {
    for (const time of waves) pen.fillRect(at.x(time) - 1, EDGE, 1, at.height);
  }
}

function drawCurve() {
  const [pen, at] = prepare(curve, 3);
  pen.fillStyle = "#5b9bd0";
  data.curve.forEach(([time, alive], index) => {
    const x = at.x(time), end = at.x(data.curve[index + 1]?.[0] ?? time);
    if (end > LEFT && x < LEFT + at.width) pen.fillRect(x, at.y(alive), Math.max(1, end - x + 0.5), at.y(0) - at.y(alive));
  });
  pen.fillStyle = "#222";
  pen.fillText("bytes alive", LEFT + 4, EDGE + 8);
}

function draw() {
  if (isDrawPending) return;
  isDrawPending = true;
  requestAnimationFrame(() => {
    isDrawPending = false;
    drawMap();
    drawCurve();
    map.dataset.view = [...view.time, ...view.bytes].join(" ");
  });
}

// Shows `length` of an axis from `start`, as far as the layout reaches.
function show(axis, start, length) {
  const shown = Math.min(whole[axis][1], Math.max(1, length));
  const from = Math.min(whole[axis][1] - shown, Math.max(0, start));
  view[axis] = [from, from + shown];
  draw();
}

function describe(event, canvas) {
  const at = scale(canvas), time = at.time(event.offsetX), byte = at.byte(event.offsetY);
  const covers = (block) => block.start <= time && time < block.end && block.low <= byte && byte < block.low + block.size;
  const found = canvas === map ? blocks.find(covers) : undefined;
  if (found !== hovered) draw();
  hovered = found;
  const alive = data.curve.findLast(([from]) => from <= time)?.[1] ?? 0;
  const wave = data.waves.findLastIndex((from) => from <= time);
  const lines = found ? [
    found.name,
    found.detail,
    `${size(found.size)} at offset ${found.offset} of arena ${found.arena}`,
    `alive from ${timeLabel(found.start)} to ${timeLabel(found.end - 1)}\n`,
  ] : [];
  lines.push(`at ${timeLabel(time)}${wave < 0 ? "" : `, wave ${wave}`}: ${size(alive)} alive`, data.commands[Math.floor(time)]);
  details.textContent = lines.filter(Boolean).join("\n");
  details.hidden = time < view.time[0] || time >= view.time[1];
  details.style.left = `${event.clientX > innerWidth / 2 ? event.clientX - details.offsetWidth - 14 : event.clientX + 14}px`;
  details.style.top = `${Math.min(event.clientY + 14, innerHeight - details.offsetHeight - 4)}px`;
}

for (const canvas of [map, curve]) {
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const axis = event.shiftKey && canvas === map ? "bytes" : "time", at = scale(canvas);
    const centre = axis === "time" ? at.time(event.offsetX) : at.byte(event.offsetY);
    const factor = 1.25 ** Math.sign(event.deltaY || event.deltaX), [from, to] = view[axis];
    show(axis, centre - (centre - from) * factor, (to - from) * factor);
  }, { passive: false });
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    drag = { time: scale(canvas).time(event.offsetX), byte: scale(canvas).byte(event.offsetY) };
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return describe(event, canvas);
    const at = scale(canvas), { time, bytes } = view;
    show("time", time[0] + drag.time - at.time(event.offsetX), time[1] - time[0]);
    if (canvas === map) show("bytes", bytes[0] + drag.byte - at.byte(event.offsetY), bytes[1] - bytes[0]);
  });
  canvas.addEventListener("lostpointercapture", () => (drag = null));
  canvas.addEventListener("pointerleave", () => (details.hidden = true));
}

search.addEventListener("input", () => {
  const words = search.value.trim().toLowerCase();
  matches = words ? new Set(blocks.filter((block) => block.words.includes(words))) : null;
  nextMatch = 0;
  element("found").value = matches ? `${matches.size} of ${blocks.length}` : "";
  draw();
});
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !matches?.size) return;
  hovered = [...matches][nextMatch++ % matches.size];
  const length = hovered.end - hovered.start;
  show("time", hovered.start - 4 * length, 9 * length);
  show("bytes", hovered.low - 4 * hovered.size, 9 * hovered.size);
});
element("reset").addEventListener("click", () => {
  view = structuredClone(whole);
  draw();
});
element("waves").parentElement.hidden = data.waves.length === 0;
element("waves").addEventListener("change", draw);
addEventListener("resize", draw);
draw();
