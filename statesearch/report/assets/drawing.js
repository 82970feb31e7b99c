// Building elements. Text only ever goes in through textContent, so a name cannot become markup.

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
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

function extent(values) {
  if (!values.length) return [0, 1];
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}
