// Charts of a score against a count.

const CHART = { height: 280, left: 46, right: 16, top: 30, bottom: 42 };
const MOST_POINTS = 40;

function evenTicks(low, high, most, smallestStep = 0) {
  const rough = Math.max((high - low) / most, smallestStep);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

function logTicks(low, high, most) {
  const powers = evenTicks(Math.floor(Math.log10(low)), Math.log10(high), most, 1).map((power) => 10 ** power);
  const ticks = (factors) =>
    powers.flatMap((power) => factors.map((factor) => factor * power)).filter((at) => low <= at && at <= high);
  return ticks([1, 2, 5]).length <= most ? ticks([1, 2, 5]) : ticks([1]);
}

function scale(low, high, from, to, transform = (value) => value) {
  const span = transform(high) - transform(low);
  return (value) => from + ((transform(value) - transform(low)) / span) * (to - from);
}

function drawAxes(svg, chart, width) {
  const { height, left, right, top, bottom } = CHART;
  const bounds = chart.lines.flatMap(({ y, errors }) =>
    y.flatMap((score, at) => [score - (errors?.[at] ?? 0), score + (errors?.[at] ?? 0)]));
  const [low, high] = extent(bounds);
  const margin = Math.max((high - low) * 0.05, Math.abs(high) * 5e-3) || 1;
  const yTicks = evenTicks(low - margin, high + margin, 7);
  const start = Math.max(left, 10 + 7 * extent(yTicks.map((tick) => rounded(tick).length))[1]);
  let [first, last] = extent([...chart.lines.flatMap((line) => line.x), ...Object.values(chart.marks)]);
  [first, last] = chart.log_x ? [first / 1.1, last * 1.1] : [first - 0.5, last + 0.5];
  const x = scale(first, last, start, width - right, chart.log_x ? Math.log : undefined);
  const y = scale(low - margin, high + margin, height - bottom, top);

  for (const tick of yTicks) {
    draw(svg, "line", { class: "grid", x1: start, x2: width - right, y1: y(tick), y2: y(tick) });
    draw(svg, "text", { class: "end", x: start - 6, y: y(tick) + 4 }, rounded(tick));
  }
  const most = Math.floor(width / 50);
  for (const tick of chart.log_x ? logTicks(first, last, most + 2) : evenTicks(first, last, most, 1)) {
    draw(svg, "text", { class: "middle", x: x(tick), y: height - bottom + 16 }, count(tick));
  }
  draw(svg, "text", { class: "middle", x: (start + width - right) / 2, y: height - 6 }, chart.x_label);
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
    line.in_steps && i ? [[point[0], points[i - 1][1]], point] : [point]);
  draw(group, "polyline", { class: "line", points: corners.join(" ") });
  if (points.length > MOST_POINTS || ["all_features", "baseline"].includes(line.role)) return;
  points.forEach(([cx, cy], i) => {
    const dot = draw(group, "circle", { class: "point", cx, cy, r: 3.2 });
    draw(dot, "title", {}, `${chart.x_label}: ${count(line.x[i])}; ${chart.y_label}: ${rounded(line.y[i])}`);
  });
}

// Each mark's label has a row of its own, and stays within the chart.
function drawMarks(svg, marks, x, width) {
  const { height, top, bottom } = CHART;
  Object.entries(marks).forEach(([name, at], row) => {
    const [label, y] = [`${name}: ${count(at)}`, top - 18 + 13 * row];
    const half = 4 * label.length;
    draw(svg, "line", { class: "mark", x1: x(at), x2: x(at), y1: top - 2, y2: height - bottom });
    draw(svg, "text", { class: "middle", x: Math.min(Math.max(x(at), half), width - half), y }, label);
  });
}

function drawChart(box, chart, width) {
  add(box, "p", { class: "axis" }, chart.y_label);
  const label = `${chart.y_label} against ${chart.x_label}`;
  const svg = drawCanvas(box, width, CHART.height, { role: "img", "aria-label": label });
  const [x, y] = drawAxes(svg, chart, width);
  drawMarks(svg, chart.marks, x, width);
  for (const line of chart.lines) drawLine(svg, chart, line, x, y);
  const legend = add(box, "ul", { class: "legend" });
  for (const { role, label: name } of chart.lines) {
    if (name) add(add(legend, "li", { class: role }), "span", {}, name);
  }
}

for (const [id, chart] of Object.entries(report.charts)) {
  const box = document.querySelector(`#${id} .canvas`);
  drawToFit(box, (width) => drawChart(box, chart, width));
}
