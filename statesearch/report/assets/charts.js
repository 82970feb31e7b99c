// Score against size, best so far, and stability.

const CHART = { width: 540, height: 300, left: 58, right: 30, top: 22, bottom: 42 };
const MOST_POINTS = 40;

function evenTicks(low, high, smallestStep = 0) {
  const rough = Math.max((high - low) / 7, smallestStep);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

function powersOfTen(low, high) {
  return evenTicks(Math.log10(low), Math.log10(high), 1).map((power) => 10 ** power);
}

function scale(low, high, from, to, transform = (value) => value) {
  const span = transform(high) - transform(low);
  return (value) => from + ((transform(value) - transform(low)) / span) * (to - from);
}

function addLegend(figure, entries) {
  const legend = add(figure, "ul", { class: "legend" });
  for (const { role, label, drawn = true } of entries) {
    add(add(legend, "li", { class: drawn ? role : "undrawn" }), "span", {}, label);
  }
}

const drawnLevels = (chart) => chart.levels.filter((level) => level.drawn);

function drawAxes(svg, chart) {
  const { width, height, left, right, top, bottom } = CHART;
  const bounds = chart.lines.flatMap(({ y, errors }) =>
    y.flatMap((score, at) => [score - (errors?.[at] ?? 0), score + (errors?.[at] ?? 0)]));
  const [low, high] = extent([...bounds, ...drawnLevels(chart).map((level) => level.y)]);
  const margin = Math.max((high - low) * 0.05, Math.abs(high) * 1e-3) || 1;
  let [first, last] = extent([...chart.lines.flatMap((line) => line.x), ...Object.values(chart.marks)]);
  if (!chart.log_x) [first, last] = [first - 0.5, last + 0.5];
  const x = scale(first, last, left, width - right, chart.log_x ? Math.log : undefined);
  const y = scale(low - margin, high + margin, height - bottom, top);

  for (const tick of evenTicks(low - margin, high + margin)) {
    draw(svg, "line", { class: "grid", x1: left, x2: width - right, y1: y(tick), y2: y(tick) });
    draw(svg, "text", { class: "end", x: left - 6, y: y(tick) + 4 }, rounded(tick));
  }
  for (const tick of chart.log_x ? powersOfTen(first, last) : evenTicks(first, last, 1)) {
    draw(svg, "text", { class: "middle", x: x(tick), y: height - bottom + 16 }, count(tick));
  }
  draw(svg, "text", { class: "middle", x: (left + width - right) / 2, y: height - 6 }, chart.x_label);
  const upright = `translate(12 ${(top + height - bottom) / 2}) rotate(-90)`;
  draw(svg, "text", { class: "middle", transform: upright }, chart.y_label);
  return [x, y];
}

function drawLine(svg, chart, line, x, y) {
  const group = draw(svg, "g", { class: line.role });
  const shifted = (sign) => line.x.map((at, i) => [x(at), y(line.y[i] + sign * (line.errors?.[i] ?? 0))]);
  if (line.errors) {
    draw(group, "polygon", { class: "band", points: [...shifted(1), ...shifted(-1).reverse()].join(" ") });
  }
  const points = shifted(0);
  const corners = points.flatMap((point, i) =>
    chart.steps && i ? [[point[0], points[i - 1][1]], point] : [point]);
  draw(group, "polyline", { class: "line", points: corners.join(" ") });
  if (points.length > MOST_POINTS) return;
  points.forEach(([cx, cy], i) => {
    const dot = draw(group, "circle", { class: "point", cx, cy, r: 3.2 });
    draw(dot, "title", {}, `${chart.x_label}: ${count(line.x[i])}, ${chart.y_label}: ${rounded(line.y[i])}`);
  });
}

function drawChart(figure, chart) {
  const { width, height, left, right, top, bottom } = CHART;
  const label = `${chart.y_label} against ${chart.x_label}`;
  const svg = draw(figure, "svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  const [x, y] = drawAxes(svg, chart);
  for (const { role, y: score } of drawnLevels(chart)) {
    draw(svg, "line", { class: `level ${role}`, x1: left, x2: width - right, y1: y(score), y2: y(score) });
  }
  Object.entries(chart.marks).forEach(([name, at], index) => {
    const rise = index ? 0 : 11;
    draw(svg, "line", { class: "mark", x1: x(at), x2: x(at), y1: top + 1 - rise, y2: height - bottom });
    draw(svg, "text", { class: "middle", x: x(at), y: top - 2 - rise }, name);
  });
  for (const line of chart.lines) drawLine(svg, chart, line, x, y);
  addLegend(figure, [...chart.lines, ...chart.levels].filter((entry) => entry.label));
}

function drawStability(figure, { bars, n_folds: nFolds }) {
  const names = bars.map((bar) => shortened(bar.label, 28));
  const left = 16 + 7.2 * extent(names.map((name) => name.length))[1];
  const rowHeight = 20;
  const x = scale(0, nFolds, left, CHART.width - 60);
  const svg = draw(figure, "svg", { viewBox: `0 0 ${CHART.width} ${bars.length * rowHeight + 8}` });
  bars.forEach((bar, row) => {
    const y = row * rowHeight + 4;
    const group = draw(svg, "g", { class: bar.chosen ? "chosen" : "other" });
    draw(group, "title", {}, bar.label);
    draw(group, "text", { class: "end", x: left - 8, y: y + 11 }, names[row]);
    draw(group, "rect", { class: "bar", x: left, y, width: x(bar.count) - left + 2, height: 14 });
    draw(group, "text", { x: x(bar.count) + 8, y: y + 11 }, `${bar.count}/${nFolds}`);
  });
  addLegend(figure, [{ role: "chosen", label: "in the answer" }, { role: "other", label: "not in it" }]);
  figure.hidden = false;
}

drawChart(document.getElementById("sizes"), report.sizes);
drawChart(document.getElementById("progress"), report.progress);
if (report.stability) drawStability(document.getElementById("stability"), report.stability);
