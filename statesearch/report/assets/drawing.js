// Building elements. Text only ever goes in through textContent, so a name cannot become markup.

const PAPER_WIDTH = 680;

const report = JSON.parse(document.getElementById("data").textContent);

function fill(element, parent, attributes, text) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}

function add(parent, tag, attributes = {}, text = undefined) {
  return fill(document.createElement(tag), parent, attributes, text);
}

function draw(parent, tag, attributes = {}, text = undefined) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), parent, attributes, text);
}

const count = (number) => number.toLocaleString("en-US");
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
const rounded = (score) => String(Number(score.toPrecision(4)));

function extent(values) {
  if (!values.length) return [0, 1];
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

// Draws at the box's own width, and again when that changes, so that text keeps its size.
// Paper cannot be measured before it is laid out, so it has a fixed width.
function drawToFit(box, render) {
  let drawnAt;
  const redraw = (width) => {
    if (width === drawnAt || !width) return;
    drawnAt = width;
    box.replaceChildren();
    render(width);
  };
  const print = matchMedia("print");
  const fit = () => redraw(print.matches ? PAPER_WIDTH : box.clientWidth);
  fit();
  print.addEventListener("change", fit);
  addEventListener("resize", fit);
  addEventListener("beforeprint", () => redraw(PAPER_WIDTH));
  addEventListener("afterprint", fit);
}

// Paper cannot be clicked, so whatever is folded is opened for it.
const unfold = (open) => document.querySelectorAll("details").forEach((each) => { each.open = open; });
matchMedia("print").addEventListener("change", (event) => unfold(event.matches));
addEventListener("beforeprint", () => unfold(true));

function drawCanvas(box, width, height, attributes = {}) {
  return draw(box, "svg", { viewBox: `0 0 ${width} ${height}`, width, height, ...attributes });
}
