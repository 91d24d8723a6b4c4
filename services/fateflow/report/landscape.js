// Draws each <canvas data-landscape> as a surface. Dragging one, or the arrow keys, turns them all.
// A plain 2D canvas is enough for 30 x 30 nodes, and unlike WebGL it works on a remote desktop.
"use strict";
(() => {
  const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
  const TALL = 0.7; // Height of the box, whose floor is 1 by 1.
  const INK = "#1f2429", FAINT = "#58616c";
  const view = { turn: -0.5, tilt: 0.75 }; // Radians.
  const canvases = [...document.querySelectorAll("canvas[data-landscape]")];
  const scenes = canvases.map((canvas) => JSON.parse(canvas.dataset.landscape));

  // From the unit cube to pixels, and a depth that grows away from the viewer.
  function project([x, y, z], width, height) {
    const [cos, sin] = [Math.cos(view.turn), Math.sin(view.turn)];
    const right = (x - 0.5) * cos - (y - 0.5) * sin, away = (x - 0.5) * sin + (y - 0.5) * cos;
    const up = away * Math.sin(view.tilt) + (z - 0.5) * TALL * Math.cos(view.tilt);
    const scale = Math.min(width / 1.5, height / 1.4);
    return [width / 2 + scale * right, 0.46 * height - scale * up, away];
  }

  function squares(heights) {
    const last = heights.length - 1, found = [];
    for (let i = 0; i < last; i++) {
      for (let j = 0; j < last; j++) {
        const corners = [[i, j], [i + 1, j], [i + 1, j + 1], [i, j + 1]].map(([a, b]) => [a / last, b / last, heights[a][b]]);
        if (corners.every((corner) => corner[2] !== null)) found.push(corners);
      }
    }
    return found;
  }

  function draw(canvas, scene) {
    const [width, height, pen] = [canvas.clientWidth, canvas.clientHeight, canvas.getContext("2d")];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.lineJoin = "round";
    const at = (point) => project(point, width, height);
    const mean = (points, axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length;

    function line(points, stroke, thickness, fill) {
      pen.beginPath();
      points.map(at).forEach(([x, y]) => pen.lineTo(x, y));
      if (fill) {
        pen.closePath();
        pen.fillStyle = fill;
        pen.fill();
      }
      [pen.strokeStyle, pen.lineWidth] = [stroke, thickness];
      pen.stroke();
    }
    function write(text, [x, y], fill, weight = "") {
      pen.font = `${weight} 12px system-ui, sans-serif`;
      const half = pen.measureText(text).width / 2, left = Math.max(0, Math.min(x - half, width - 2 * half));
      [pen.strokeStyle, pen.lineWidth, pen.fillStyle] = ["#fff", 3, fill];
      pen.strokeText(text, left, y);
      pen.fillText(text, left, y);
    }

    const floor = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]];
    const [x, y] = floor.reduce((left, corner) => (at(corner)[0] < at(left)[0] ? corner : left));
    line(floor, "#c4c9d0", 1, "#f4f5f7");
    line([[x, y, 0], [x, y, 1]], FAINT, 1);
    squares(scene.heights)
      .map((corners) => ({ corners, depth: mean(corners.map(at), 2) }))
      .sort((first, second) => second.depth - first.depth)
      .forEach(({ corners }) => line(corners, "#ffffff55", 0.5, rampColour(VIRIDIS, mean(corners, 2))));
    for (const ends of scene.edges.map((edge) => edge.map((cluster) => scene.clusters[cluster].at))) {
      line(ends, "#fff", 4);
      line(ends, INK, 1.5);
    }
    scene.ticks.forEach((text, i) => write(text, at([x, y, i / (scene.ticks.length - 1)]), FAINT));
    write(scene.axes[0], at([0.5, Math.cos(view.turn) > 0 ? -0.12 : 1.12, 0]), FAINT);
    write(scene.axes[1], at([Math.sin(view.turn) > 0 ? -0.12 : 1.12, 0.5, 0]), FAINT);
    const written = [];
    for (const cluster of scene.clusters) {
      const spot = at(cluster.at);
      spot[1] -= 7;
      while (written.some((other) => Math.abs(other[0] - spot[0]) < 4 * cluster.name.length + 25 && Math.abs(other[1] - spot[1]) < 12)) spot[1] -= 4;
      write(cluster.name, spot, INK, "bold");
      written.push(spot);
    }
  }

  function rotate(turn, tilt) {
    view.turn += turn;
    view.tilt = Math.max(0, Math.min(Math.PI / 2, view.tilt + tilt));
    canvases.forEach((canvas, i) => draw(canvas, scenes[i]));
  }

  for (const canvas of canvases) {
    let last = null;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      last = event;
    });
    canvas.addEventListener("lostpointercapture", () => (last = null));
    canvas.addEventListener("pointermove", (event) => {
      if (!last) return;
      rotate((event.clientX - last.clientX) / 120, (event.clientY - last.clientY) / 120);
      last = event;
    });
    canvas.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: [-0.1, 0], ArrowRight: [0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1] }[event.key];
      if (!step) return;
      event.preventDefault();
      rotate(...step);
    });
    new ResizeObserver(() => rotate(0, 0)).observe(canvas);
  }
})();
