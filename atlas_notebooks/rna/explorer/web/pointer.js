// Pointing at samples, and moving the camera. Plotly reports no taps in 3D, misses quick clicks there, and reports the
// camera before it has moved. So this file, and no other, reads the drawn plot's geometry from `plot._fullLayout`.
const plot = $("plot");
const REACH = { mouse: 10, touch: 22, pen: 14 }; // how near a point must be, in pixels

const sceneOf = (name) => plot._fullLayout[name]?._scene;
const transformed = (matrix, v) => v.map((_, row) => v.reduce((sum, value, column) => sum + matrix[4 * column + row] * value, 0));

// The area that `trace` is drawn in, and a function from the number of a point to its place, both in the window's pixels.
function projectionOf(trace) {
  if (trace.scene) {
    const { container, dataScale, glplot } = sceneOf(trace.scene);
    const { model, view, projection } = glplot.cameraParams;
    const area = container.getBoundingClientRect();
    const locate = (n) => {
      const scaled = [trace.x[n], trace.y[n], trace.z[n]].map((value, axis) => value * dataScale[axis]);
      const [x, y, , w] = [model, view, projection].reduce((v, matrix) => transformed(matrix, v), [...scaled, 1]);
      return [area.left + (area.width * (1 + x / w)) / 2, area.top + (area.height * (1 - y / w)) / 2];
    };
    return { area, locate };
  }
  const [x, y] = [trace.xaxis, trace.yaxis].map((id) => plot._fullLayout[id.replace(/^./, "$&axis")]);
  const { left, top } = plot.getBoundingClientRect();
  const area = new DOMRect(left + x._offset, top + y._offset, x._length, y._length);
  return { area, locate: (n) => [area.left + x.l2p(trace.x[n]), area.top + y.l2p(trace.y[n])] };
}

// The key of the drawn point nearest to the pointer, if one is within reach. Faded points give way to found ones.
function keyAt({ clientX: x, clientY: y, pointerType }) {
  const reach = REACH[pointerType] ?? REACH.mouse;
  let best = { key: null, cost: Infinity };
  for (const trace of plot.data.filter((each) => each.customdata)) {
    const { area, locate } = projectionOf(trace);
    if (x < area.left || x > area.right || y < area.top || y > area.bottom) continue;
    trace.customdata.forEach((key, n) => {
      const [pointX, pointY] = locate(n);
      const distance = Math.hypot(pointX - x, pointY - y);
      const cost = distance + (trace.opacity < 1 ? reach : 0);
      if (distance <= reach && cost < best.cost) best = { key, cost };
    });
  }
  return best.key;
}

function hideTooltip() {
  $("tooltip").hidden = true;
}

// Only a mouse gets a tooltip. A finger never leaves the plot, so its tooltip would stay.
function showTooltip(event) {
  const key = event.pointerType === "mouse" && !event.buttons && plot.ariaBusy === "false" && keyAt(event);
  const point = key && onShow.points.find((each) => each.key === key);
  if (!point) return hideTooltip();
  const tip = $("tooltip");
  tip.replaceChildren(element("strong", {}, point.name), ...briefly(onShow, point).map((line) => element("div", {}, line)));
  tip.hidden = false;
  tip.style.left = tip.style.top = 0; // so that it is measured before the window's edge can squeeze it
  const beside = (at, size, room) => `${Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14)}px`;
  Object.assign(tip.style, { left: beside(event.clientX, tip.offsetWidth, innerWidth), top: beside(event.clientY, tip.offsetHeight, innerHeight) });
}

// A camera glides on after a gesture, so it is read whenever the state is about to be used, and not only when it is let go.
let movedScene; // the 3D panel that has been turned since the last draw
function keepCamera() {
  if (sceneOf(movedScene)) state.camera = sceneOf(movedScene).getCamera();
}

// After a gesture on `target`, turns the other 3D panel to match.
function followCamera(target) {
  const names = ["scene", "scene2"].filter(sceneOf);
  movedScene = names.find((name) => sceneOf(name).container.contains(target));
  requestAnimationFrame(() => setTimeout(() => {
    if (!movedScene || !sceneOf("scene2")) return;
    const camera = () => sceneOf(movedScene).getCamera();
    Plotly.relayout(plot, { "scene.camera": camera(), "scene2.camera": camera() }); // both, or the moved one springs back
  }));
}

function zoom(factor) {
  const towards = (centre, value) => centre + (value - centre) / factor;
  if (onShow.components.length === 3) {
    keepCamera();
    const camera = structuredClone(state.camera ?? CAMERA);
    for (const axis of "xyz") camera.eye[axis] = towards(camera.center[axis], camera.eye[axis]);
    return update({ camera });
  }
  const ranges = state.ranges ?? onShow.components.map((component) => onShow.level.ranges[component]);
  return update({ ranges: ranges.map(([low, high]) => [low, high].map((end) => towards((low + high) / 2, end))) });
}

function watchPointer() {
  let press = null;
  plot.addEventListener("pointerdown", (event) => (press = event), true);
  plot.addEventListener("pointermove", showTooltip, true);
  plot.addEventListener("pointerleave", hideTooltip);
  addEventListener("pointerup", (event) => {
    if (!press) return;
    followCamera(press.target);
    const isClick = press.button === 0 && Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) < 6;
    if (isClick) update({ chosen: keyAt(event) }).then(() => uncover($("frame"), event.clientY));
    press = null;
  }, true);
  addEventListener("pointercancel", () => {
    if (press) followCamera(press.target);
    press = null;
  }, true);
  plot.addEventListener("wheel", ({ target }) => {
    hideTooltip();
    followCamera(target);
  }, { capture: true, passive: true });
  plot.on("plotly_relayout", (change) => {
    const isMoved = Object.keys(change).some((name) => /^[xy]axis2?\.range/.test(name));
    if (isMoved) state.ranges = [plot.layout.xaxis, plot.layout.yaxis].map((axis) => [...axis.range]);
  });
  $("zoom-in").onclick = () => zoom(1.4);
  $("zoom-out").onclick = () => zoom(1 / 1.4);
  $("zoom-reset").onclick = () => update({ camera: null, ranges: null });
}
