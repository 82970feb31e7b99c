// The explored graph: a column for each size, the best state on top.

const LETTER = 5.4; // How far a slanted label reaches, across and up, for each letter.
const CLOSEST_LABELS = 16;
const SHADES = [[253, 231, 37], [94, 201, 98], [33, 145, 140], [59, 82, 139], [68, 1, 84]];

// The best states stand out most: dark on light paper, and light on dark.
const shade = (share) => `light-dark(${colourAt(share)}, ${colourAt(1 - share)})`;

function colourAt(share) {
  const place = share * (SHADES.length - 1);
  const below = Math.min(Math.floor(place), SHADES.length - 2);
  const mixed = SHADES[below].map((from, i) => from + (SHADES[below + 1][i] - from) * (place - below));
  return `rgb(${mixed.map(Math.round)})`;
}

class GraphView {
  constructor(box, graph) {
    this.box = box;
    this.graph = graph;
    this.step = undefined;
    this.current = graph.nodes[graph.answer];
    this.isPinned = false;
    drawToFit(box, (width) => this.render(width));
    box.addEventListener("pointermove", (event) => this.hover(event));
    box.addEventListener("click", (event) => this.pin(event));
    box.addEventListener("keydown", (event) => this.walk(event));
  }

  // The whole graph always fits the width. The path's moves are written above it if they fit too.
  render(width) {
    const { nodes, sizes } = this.graph;
    const gapWithin = (room) => Math.min(room / Math.max(sizes.length - 1, 1), 150);
    const reach = LETTER * Math.max(0, ...this.graph.labels.map((label) => label.text.length));
    const places = this.graph.labels.map((label) => label.place).sort((a, b) => a - b);
    const closest = Math.min(1, ...places.slice(1).map((place, at) => place - places[at]));
    const hasLabels = reach > 0 && gapWithin(width - 40 - reach) * closest >= CLOSEST_LABELS;
    const gap = gapWithin(width - 40 - (hasLabels ? reach : 0));
    const top = hasLabels ? 30 + reach : 18;
    const lastRow = extent(nodes.map((node) => node.row))[1];
    const rowHeight = lastRow < 10 ? 28 : 16;
    const bottom = top + lastRow * rowHeight + 30;
    this.x = (node) => 20 + node.layer * gap;
    this.y = (node) => top + node.row * rowHeight;
    this.svg = drawCanvas(this.box, width, bottom + 26);
    this.timed = [];
    this.drawSizes(gap, bottom);
    this.drawEdges();
    this.expansion = draw(this.svg, "g");
    const radius = Math.min(6, gap / 2.4);
    this.svg.classList.toggle("dense", radius < 4);
    this.drawNodes(radius);
    for (const { node, place, text } of hasLabels ? this.graph.labels : []) {
      const transform = `translate(${this.x({ layer: place })} ${top - 16}) rotate(-45)`;
      this.timed.push([nodes[node], draw(this.svg, "text", { class: "move", transform }, text)]);
    }
    const answer = nodes[this.graph.answer];
    this.timed.push([answer, draw(this.svg, "circle", { class: "ring", r: radius + 4, ...this.centre(answer) })]);
    this.pointer = draw(this.svg, "circle", { class: "ring pointer", r: radius + 6.5 });
    this.showStep();
    this.describe(this.current);
  }

  centre(node) {
    return { cx: this.x(node), cy: this.y(node) };
  }

  drawEdge(parent, from, to, kind) {
    const ends = { x1: this.x(from), y1: this.y(from), x2: this.x(to), y2: this.y(to) };
    return draw(parent, "line", { class: `edge ${kind}`, ...ends });
  }

  drawEdges() {
    const { nodes, edges, steps } = this.graph;
    const expandedBy = new Map(steps.map((step) => [step.node, step.n_scored]));
    for (const [from, to] of edges) {
      this.timed.push([{ order: expandedBy.get(from) }, this.drawEdge(this.svg, nodes[from], nodes[to], "")]);
    }
    const linked = nodes.filter((node) => node.parent !== null).sort((a, b) => a.on_path - b.on_path);
    for (const node of linked) {
      this.timed.push([node, this.drawEdge(this.svg, nodes[node.parent], node, node.on_path ? "path" : "")]);
    }
  }

  drawSizes(gap, y) {
    const { sizes, size_label: label } = this.graph;
    const every = Math.ceil((12 + 7 * count(sizes.at(-1)).length) / gap);
    sizes.forEach((size, layer) => {
      if (layer % every === 0) draw(this.svg, "text", { class: "middle", x: this.x({ layer }), y }, count(size));
    });
    draw(this.svg, "text", { x: 14, y: y + 20 }, label);
  }

  drawNodes(radius) {
    this.dots = this.graph.nodes.map((node) => {
      const kinds = `node${node.expanded ? " expanded" : ""}${node.on_path ? " path" : ""}`;
      const colour = node.order ? shade(node.shade) : "none";
      const r = node.expanded || node.on_path ? radius : Math.min(radius, 4);
      const dot = draw(this.svg, "circle", { class: kinds, r, fill: colour, ...this.centre(node) });
      this.timed.push([node, dot]);
      return dot;
    });
  }

  exists(node) {
    return node.order <= (this.step?.n_scored ?? Infinity);
  }

  nearest(x, y, candidates = this.graph.nodes) {
    const distance = (node) => Math.hypot(this.x(node) - x, this.y(node) - y);
    const visible = candidates.filter((node) => this.exists(node));
    return visible.reduce((best, node) => (distance(node) < distance(best) ? node : best), visible[0]);
  }

  nodeAt(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    const node = this.nearest(x, y);
    return Math.hypot(this.x(node) - x, this.y(node) - y) < 24 ? node : undefined;
  }

  hover(event) {
    const node = this.nodeAt(event);
    if (node && node !== this.current && !this.isPinned) this.describe(node);
  }

  // A click on the pinned state, or on no state, unpins.
  pin(event) {
    const node = this.nodeAt(event);
    this.isPinned = node !== undefined && !(this.isPinned && node === this.current);
    this.describe(node ?? this.current);
  }

  walk(event) {
    const moves = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
    const from = this.current;
    if (event.key === "Escape") {
      this.isPinned = false;
      this.describe(from);
    }
    if (!(event.key in moves)) return;
    event.preventDefault();
    const [across, down] = moves[event.key];
    const ahead = this.graph.nodes.filter((node) =>
      Math.sign(node.layer - from.layer) === across && (across || Math.sign(node.row - from.row) === down));
    this.describe(this.nearest(this.x(from), this.y(from), ahead) ?? from);
  }

  describe(node) {
    this.current = node;
    for (const [name, value] of Object.entries(this.centre(node))) this.pointer.setAttribute(name, value);
    this.pointer.classList.toggle("pinned", this.isPinned);
    describeState(document.getElementById("state"), this.graph, node, this.isPinned);
  }

  // Shows the graph as it was when an expansion ended; without one, as it was in the end.
  rewind(step) {
    this.step = step;
    this.isPinned = false;
    this.showStep();
    this.describe(this.graph.nodes[step?.node ?? this.graph.answer]);
  }

  showStep() {
    const { step, graph: { nodes } } = this;
    for (const [node, element] of this.timed) element.classList.toggle("later", !this.exists(node));
    this.dots.forEach((dot, index) => dot.classList.toggle("active", index === step?.node));
    this.expansion.replaceChildren();
    for (const child of step?.children ?? []) this.drawEdge(this.expansion, nodes[step.node], nodes[child], "active");
  }
}

function describeState(panel, graph, node, isPinned) {
  panel.replaceChildren();
  if (node.order === 0) {
    add(panel, "h3", {}, "The empty subset");
    add(panel, "p", {}, "The search starts here. It has no score.");
    return;
  }
  const size = graph.sizes[node.layer];
  const role = node === graph.nodes[graph.answer] ? ", the answer" : node.on_path ? ", on the path" : "";
  const heading = counted(node.n_features, "feature") + (size === node.n_features ? "" : ` (size ${count(size)})`);
  const title = add(panel, "h3", {}, heading + role);
  if (isPinned) add(title, "span", { class: "badge screen" }, "pinned");
  add(panel, "p", { class: "score" }, `${graph.score_label}: ${node.score === null ? "infinite" : rounded(node.score)}`);
  if (node.move) add(panel, "p", {}, `Reached by ${node.move}`);
  const list = add(panel, "ul", { class: "names" });
  for (const position of node.features) add(list, "li", {}, graph.names[position]);
  const more = node.n_features - node.features.length;
  if (more) add(panel, "p", {}, `and ${count(more)} more, which --graph lists`);
}

function describeShades(paragraph, { score_label: label, key: [low, , high] }) {
  paragraph.append(`Shaded by rank in ${label}: `);
  const range = add(paragraph, "span", {}, rounded(low));
  const svg = drawCanvas(range, 80, 10);
  for (let step = 0; step < 20; step++) draw(svg, "rect", { x: 4 * step, width: 4.5, height: 10, fill: shade(step / 19) });
  range.append(rounded(high));
}

function describeExtent({ nodes, n_states: nStates }) {
  const nDrawn = nodes.filter((node) => node.order > 0).length;
  const part = nDrawn === nStates
    ? `All ${counted(nStates, "state")}`
    : `${count(nDrawn)} of ${count(nStates)} states: the path, the expanded states and the best of the rest`;
  return `${part}, in a column for each size with the best on top. Orange is the path to the answer, `
    + "which is ringed. An outline marks a state that was expanded.";
}

document.getElementById("extent").textContent = describeExtent(report.graph);
describeShades(document.getElementById("shades"), report.graph);
const view = new GraphView(document.getElementById("graph"), report.graph);
