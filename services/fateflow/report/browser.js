// The gene browser: one gene on the embedding, along time and in its phase portrait. browser.py packs its data.
"use strict";
(() => {
  const root = document.querySelector("[data-browser]");
  if (!root) return;
  const data = JSON.parse(root.dataset.browser);
  const [box, choices, lineageBox, status, legend] =
    ["input", "datalist", "select", "[role=status]", ".legend"].map((selector) => root.querySelector(selector));
  const [mapCanvas, timeCanvas, phaseCanvas] = root.querySelectorAll("canvas");
  const FROM_ZERO = [[227, 229, 232], [127, 205, 187], [29, 145, 192], [37, 52, 148], [8, 29, 88]];
  const INK = "#1f2429", FAINT = "#58616c", BACKDROP = "#c4c9d0";
  const MOST_CHOICES = 12, MEANS_PER_LINEAGE = 16, LEAST_CELLS_PER_MEAN = 10, TOP_SHARE = 0.995;
  const cells = data.time.map((_, cell) => cell), lineages = data.lineage_names.map((_, lineage) => lineage);
  const CYCLE = lineages.length, cycling = cells.filter((cell) => Number.isFinite(data.phase[cell])); // As one more lineage.
  const folded = data.genes.map((name) => name.toLowerCase());
  let gene = null, wanted = null;

  async function unpack(index) {
    const block = Math.floor(index / data.genes_per_block), first = block * data.genes_per_block, row = index - first;
    const packed = Uint8Array.from(atob(data.blocks[block]), (letter) => letter.charCodeAt(0));
    const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
    const bytes = new DataView(await new Response(stream).arrayBuffer());
    const [rows, fittedRows] = [data.genes, data.fit_error].map((all) => Math.min(data.genes_per_block, all.length - first));
    const counts = (at) => cells.map((cell) => data.count_of_byte[bytes.getUint8(at * cells.length + cell)]);
    const levels = (at, layer) => counts(at).map((count, cell) => count / data.size[layer][cell]);
    const found = { name: data.genes[index], spliced: levels(row, 1) };
    if (row >= fittedRows) return found;
    let next = (rows + fittedRows) * cells.length + 4 * row * data.curve_time.flat().length;
    const curve = (times) => times.map(() => data.curve_unit[index] * bytes.getUint16((next += 2) - 2, true));
    const curves = data.curve_time.map((times) => ({ unspliced: curve(times), spliced: curve(times) }));
    return { ...found, unspliced: levels(rows + row, 0), curves, error: data.fit_error[index] };
  }

  const mean = (values, some) => some.reduce((sum, cell) => sum + values[cell], 0) / some.length;
  const clusterColour = (cell) => data.cluster_colours[data.cluster[cell]] ?? BACKDROP;
  const endOf = (lineage) => data.cluster_names.indexOf(data.lineage_names[lineage]?.replace(/^to /, ""));
  const lineageColour = (lineage) => data.cluster_colours[endOf(lineage)] ?? INK;
  const extent = (values) => [Math.min(...values), Math.max(...values)];

  // Where a scale ends, so that a few stray cells do not flatten the rest.
  function top(values, curves = []) {
    const sorted = [...values].sort((a, b) => a - b);
    return Math.max(sorted[Math.floor(TOP_SHARE * (sorted.length - 1))], ...curves.flat()) || sorted.at(-1) || 1;
  }

  const members = (lineage) => (lineage === CYCLE ? cycling : cells.filter((cell) => data.on_lineage[lineage][cell]));

  // A lineage's cells in equal runs, from early to late.
  function runs(lineage) {
    const clock = lineage === CYCLE ? data.phase : data.time, own = members(lineage).sort((a, b) => clock[a] - clock[b]);
    const count = Math.min(MEANS_PER_LINEAGE, Math.ceil(own.length / LEAST_CELLS_PER_MEAN));
    return Array.from({ length: count }, (_, run) => own.slice((run * own.length) / count, ((run + 1) * own.length) / count));
  }

  function ticks([low, high]) {
    const power = 10 ** Math.floor(Math.log10((high - low) / 4));
    const step = power * [1, 2, 5, 10].find((each) => (high - low) / (each * power) <= 6), found = [];
    for (let at = Math.ceil(low / step); at * step <= high; at++) found.push(Number((at * step).toPrecision(6)));
    return found;
  }

  // Clears a canvas, and gives the means to draw on it in the data's units. Without `names` it has no axes.
  function plot(canvas, xRange, yRange, names) {
    const [width, height, pen] = [canvas.clientWidth, canvas.clientHeight, canvas.getContext("2d")];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "11px system-ui, sans-serif", lineJoin: "round", textBaseline: "middle" });
    const [left, bottom] = [names ? 52 : 8, height - 38];
    const share = (value, [low, high]) => Math.min((value - low) / (high - low || 1), 1);
    const at = (x, y) => [left + share(x, xRange) * (width - 12 - left), bottom - 4 - share(y, yRange) * (bottom - 14)];
    function write(text, x, y, textAlign = "center", fillStyle = FAINT) {
      Object.assign(pen, { textAlign, fillStyle, strokeStyle: "#fff", lineWidth: 3 });
      pen.strokeText(text, x, y);
      pen.fillText(text, x, y);
    }
    function stroke(points, strokeStyle, lineWidth) {
      Object.assign(pen, { strokeStyle, lineWidth }).beginPath();
      points.forEach((point) => pen.lineTo(...point));
      pen.stroke();
    }
    function dot(x, y, radius, fillStyle, globalAlpha = 1) {
      Object.assign(pen, { fillStyle, globalAlpha }).beginPath();
      pen.arc(...at(x, y), radius, 0, 2 * Math.PI);
      pen.fill();
      pen.globalAlpha = 1;
    }
    function line(xs, ys, colour) {
      const points = xs.map((x, i) => at(x, ys[i]));
      stroke(points, INK, 3.6);
      stroke(points, colour, 2.2);
    }
    if (names) {
      stroke([[left - 4, 6], [left - 4, bottom], [width - 8, bottom]], FAINT, 1);
      if (xRange[1] > xRange[0]) ticks(xRange).forEach((x) => write(x, at(x, 0)[0], bottom + 10));
      ticks(yRange).forEach((y) => write(y, left - 8, at(0, y)[1], "right"));
      write(names[0], (left + width) / 2, height - 10);
      pen.save();
      pen.rotate(-Math.PI / 2);
      write(names[1], -bottom / 2, 7);
      pen.restore();
    }
    return { pen, width, height, write, dot, line };
  }

  const radius = Math.min(4, Math.max(1.6, 80 / Math.sqrt(cells.length)));

  function drawMap() {
    const most = top(gene.spliced), view = plot(mapCanvas, ...[0, 1].map((axis) => extent(data.xy.map((point) => point[axis]))));
    for (const cell of [...cells].sort((a, b) => gene.spliced[a] - gene.spliced[b])) {
      view.dot(...data.xy[cell], radius, rampColour(FROM_ZERO, Math.min(gene.spliced[cell] / most, 1)));
    }
    const left = view.width / 2 - 50;
    for (let step = 0; step < 100; step++) {
      view.pen.fillStyle = rampColour(FROM_ZERO, step / 99);
      view.pen.fillRect(left + step, view.height - 22, 2, 8);
    }
    view.write(0, left - 5, view.height - 18, "right");
    view.write(Number(most.toPrecision(2)), left + 106, view.height - 18, "left");
  }

  // Single cells as dots, their means along each lineage as rings, and the model as lines.
  function drawCourse(canvas, xs, ys, xRange, yRange, names, curveOf) {
    const shown = lineageBox.value === "" ? lineages : [Number(lineageBox.value)], view = plot(canvas, xRange, yRange, names);
    const drawn = new Set(shown.flatMap(members)), hasCurves = gene.curves && shown[0] !== CYCLE;
    cells.filter((cell) => drawn.has(cell)).forEach((cell) => view.dot(xs[cell], ys[cell], radius, clusterColour(cell), 0.4));
    const means = (lineage) => [xs, ys].map((values) => runs(lineage).map((run) => mean(values, run)));
    shown.forEach((lineage) => view.line(...(hasCurves ? curveOf(lineage) : means(lineage)), lineageColour(lineage)));
    for (const [meanXs, meanYs] of shown.length === 1 || !hasCurves ? shown.map(means) : []) {
      meanXs.forEach((x, run) => [[3.4, INK], [2.2, "#fff"]].forEach((ring) => view.dot(x, meanYs[run], ...ring)));
    }
  }

  function draw() {
    if (!gene) return;
    const range = (layer) => [0, top(gene[layer], gene.curves?.map((curve) => curve[layer]))];
    // A rare gene's single counts lie far above its curve, and would flatten the loop.
    const near = (layer) => [0, Math.min(range(layer)[1], 3 * Math.max(...gene.curves.flatMap((curve) => curve[layer])) || 1)];
    drawMap();
    const [clock, span, name] = lineageBox.value === String(CYCLE)
      ? [data.phase, [0, 2 * Math.PI], "Phase of the cycle (radians)"]
      : [data.time, extent([...data.time, ...data.curve_time.flat()]), "Time (model hours)"];
    drawCourse(timeCanvas, clock, gene.spliced, span, range("spliced"),
      [name, "Spliced"], (lineage) => [data.curve_time[lineage], gene.curves[lineage].spliced]);
    if (gene.curves) {
      drawCourse(phaseCanvas, gene.spliced, gene.unspliced, near("spliced"), near("unspliced"),
        ["Spliced", "Unspliced"], (lineage) => [gene.curves[lineage].spliced, gene.curves[lineage].unspliced]);
    } else {
      const view = plot(phaseCanvas, [0, 1], [0, 1]);
      view.write("Only a fitted gene has a phase portrait.", view.width / 2, view.height / 2);
    }
  }

  function describe() {
    const seen = gene.spliced.filter(Boolean).length / cells.length;
    const start = `${gene.name} is detected in ${(100 * seen).toFixed(seen < 0.1 ? 1 : 0)}% of the cells.`;
    if (!gene.curves) return `${start} It was not fitted, so the lines join the cells' means.`;
    return gene.error === null ? start : `${start} Beyond noise, its counts are at most ${gene.error.toFixed(2)}-fold off the model.`;
  }

  async function show() {
    const typed = box.value.trim(), text = typed.toLowerCase();
    const index = (wanted = data.genes.includes(typed) ? data.genes.indexOf(typed) : folded.indexOf(text));
    const alike = data.genes.filter((_, each) => folded[each].startsWith(text)).sort().slice(0, MOST_CHOICES);
    choices.replaceChildren(...alike.map((name) => new Option(name)));
    root.classList.toggle("stale", index < 0);
    if (index < 0) {
      status.textContent = !text ? "Type a gene." : alike.length ? `Go on typing: ${alike.join(", ")}` : `This page has no gene ${typed}.`;
      return;
    }
    const found = await unpack(index);
    if (index !== wanted) return;
    gene = found;
    draw();
    status.textContent = describe();
  }

  lineageBox.append(...data.lineage_names.map((name, lineage) => new Option(name, lineage)));
  if (cycling.length) lineageBox.append(new Option("round the cycle", CYCLE, false, "onlyCycles" in root.dataset));
  lineageBox.parentElement.hidden = lineageBox.length < 3;
  data.cluster_names.forEach((name, cluster) => {
    const entry = legend.appendChild(Object.assign(document.createElement("span"), { textContent: name }));
    entry.style.setProperty("--colour", data.cluster_colours[cluster]);
  });
  const known = new Set(data.genes);
  for (const name of [...document.querySelectorAll("main i")].filter((each) => known.has(each.textContent) && !each.closest("summary"))) {
    const link = Object.assign(document.createElement("a"), { href: `#${root.id}`, className: "gene" });
    name.replaceWith(link);
    link.append(name);
    link.addEventListener("click", () => {
      box.value = name.textContent;
      show();
    });
  }
  box.addEventListener("input", show);
  lineageBox.addEventListener("change", draw);
  new ResizeObserver(draw).observe(mapCanvas);
  if (!known.has(box.value)) box.value = data.genes[0];
  show();
})();
