// The explored graph: a column for each size, the best state on top.

const NARROWEST_LAYER = 16;
const SHADES = [[253, 231, 37], [94, 201, 98], [33, 145, 140], [59, 82, 139], [68, 1, 84]];

function shade(share) {
  const place = share * (SHADES.length - 1);
  const below = Math.min(Math.floor(place), SHADES.length - 2);
  const mixed = SHADES[below].map((from, i) => from + (SHADES[below + 1][i] - from) * (place - below));
  return `rgb(${mixed.map(Math.round)})`;
}

class GraphView {
  constructor(box, graph) {
    this.graph = graph;
    this.nScored = Infinity;
    const { nodes, sizes, labels } = graph;
    const room = Math.max(box.clientWidth, 600) - 130;
    const gap = Math.min(Math.max(room / Math.max(sizes.length - 1, 1), NARROWEST_LAYER), 150);
    const top = 34 + 5 * Math.max(0, ...labels.map((label) => label.text.length));
    const lastRow = extent(nodes.map((node) => node.row))[1];
    const rowHeight = lastRow < 10 ? 28 : 16;
    this.x = (node) => 24 + node.layer * gap;
    this.y = (node) => top + node.row * rowHeight;
    const bottom = top + lastRow * rowHeight + 34;
    this.svg = draw(box, "svg", { width: Math.max(gap * (sizes.length - 1) + 130, 560), height: bottom + 40 });

    this.drawSizes(gap, bottom);
    this.timed = [];
    const linked = nodes.filter((node) => node.parent !== null).sort((a, b) => a.on_path - b.on_path);
    for (const node of linked) {
      this.timed.push([node, this.drawEdge(this.svg, nodes[node.parent], node, node.on_path ? "path" : "")]);
    }
    this.expansion = draw(this.svg, "g");
    this.drawNodes(bottom);
    for (const { node, place, text } of labels) {
      const transform = `translate(${this.x({ layer: place })} ${top - 16}) rotate(-45)`;
      this.timed.push([nodes[node], draw(this.svg, "text", { class: "move", transform }, text)]);
    }
    const answer = nodes[graph.answer];
    this.timed.push([answer, draw(this.svg, "circle", { class: "ring", r: 10, ...this.centre(answer) })]);
    this.pointer = draw(this.svg, "circle", { class: "ring pointer", r: 12.5 });

    this.svg.addEventListener("pointermove", (event) => this.pointAt(event));
    this.svg.addEventListener("pointerdown", (event) => this.pointAt(event));
    box.addEventListener("keydown", (event) => this.walk(event));
    this.box = box;
    this.describe(answer);
    this.reveal(answer);
  }

  centre(node) {
    return { cx: this.x(node), cy: this.y(node) };
  }

  drawEdge(parent, from, to, kind) {
    const ends = { x1: this.x(from), y1: this.y(from), x2: this.x(to), y2: this.y(to) };
    return draw(parent, "line", { class: `edge ${kind}`, ...ends });
  }

  drawSizes(gap, y) {
    const every = Math.ceil((10 + 7 * count(this.graph.sizes.at(-1)).length) / gap);
    this.graph.sizes.forEach((size, layer) => {
      if (layer % every === 0) draw(this.svg, "text", { class: "middle", x: this.x({ layer }), y }, count(size));
    });
    draw(this.svg, "text", { x: 18, y: y + 24 }, "features");
  }

  drawNodes(bottom) {
    const { nodes, metric, key: [low, , high] } = this.graph;
    this.dots = nodes.map((node) => {
      const kinds = `node${node.expanded ? " expanded" : ""}${node.on_path ? " path" : ""}`;
      const colour = node.order ? shade(node.shade) : "white";
      const r = node.expanded || node.on_path ? 6 : 4;
      const dot = draw(this.svg, "circle", { class: kinds, r, fill: colour, ...this.centre(node) });
      this.timed.push([node, dot]);
      return dot;
    });
    draw(this.svg, "text", { class: "end", x: 180, y: bottom + 24 }, rounded(low));
    for (let step = 0; step < 20; step++) {
      draw(this.svg, "rect", { x: 186 + 4 * step, y: bottom + 15, width: 4, height: 10, fill: shade(step / 19) });
    }
    draw(this.svg, "text", { x: 272, y: bottom + 24 }, `${rounded(high)} ${metric}, shaded by rank`);
  }

  nearest(x, y, candidates = this.graph.nodes) {
    const distance = (node) => Math.hypot(this.x(node) - x, this.y(node) - y);
    const visible = candidates.filter((node) => node.order <= this.nScored);
    return visible.reduce((best, node) => (distance(node) < distance(best) ? node : best), visible[0]);
  }

  pointAt(event) {
    const { left, top } = this.svg.getBoundingClientRect();
    const [x, y] = [event.clientX - left, event.clientY - top];
    const node = this.nearest(x, y);
    if (Math.hypot(this.x(node) - x, this.y(node) - y) < 24) this.describe(node);
  }

  walk(event) {
    const moves = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
    if (!(event.key in moves)) return;
    event.preventDefault();
    const [across, down] = moves[event.key];
    const from = this.current;
    const ahead = this.graph.nodes.filter((node) =>
      Math.sign(node.layer - from.layer) === across && (across || Math.sign(node.row - from.row) === down));
    const node = this.nearest(this.x(from), this.y(from), ahead) ?? from;
    this.describe(node);
    this.reveal(node);
  }

  reveal(node) {
    const offset = this.x(node) - this.box.scrollLeft;
    if (offset < 20 || offset > this.box.clientWidth - 20) this.box.scrollLeft += offset - this.box.clientWidth / 2;
  }

  describe(node) {
    const { nodes, names, metric, answer } = this.graph;
    const panel = document.getElementById("state");
    this.current = node;
    for (const [name, value] of Object.entries(this.centre(node))) this.pointer.setAttribute(name, value);
    panel.replaceChildren();
    if (node.order === 0) {
      add(panel, "h3", {}, "The empty subset");
      add(panel, "p", {}, "The search starts here. It has no score.");
      return;
    }
    add(panel, "h3", {}, `${metric} ${node.score === null ? "infinite" : rounded(node.score)}`);
    const role = node === nodes[answer] ? ", the answer" : node.on_path ? ", on the path" : "";
    add(panel, "p", {}, counted(node.n_features, "feature") + role);
    if (node.move) add(panel, "p", { class: "aside" }, `Reached by ${node.move}`);
    const list = add(panel, "ul");
    for (const position of node.features) add(list, "li", {}, names[position]);
    const more = node.n_features - node.features.length;
    if (more) add(list, "li", {}, `and ${count(more)} more`);
  }

  // Shows the graph as it was when an expansion ended; without one, as it was in the end.
  rewind(step) {
    const { nodes } = this.graph;
    this.nScored = step?.n_scored ?? Infinity;
    for (const [node, element] of this.timed) element.classList.toggle("later", node.order > this.nScored);
    this.dots.forEach((dot, index) => dot.classList.toggle("active", index === step?.node));
    this.expansion.replaceChildren();
    for (const child of step?.children ?? []) this.drawEdge(this.expansion, nodes[step.node], nodes[child], "active");
    const node = nodes[step?.node ?? this.graph.answer];
    this.describe(node);
    this.reveal(node);
  }
}

function narrate(graph, step) {
  if (!step) return "The whole search.";
  const scored = step.children.map((child) => graph.nodes[child].score).filter((score) => score !== null);
  const best = scored.length ? `; the best drawn scores ${rounded(extent(scored)[1])}` : "";
  const children = counted(step.n_children, "child", "children");
  return `Expansion ${count(step.number)} of ${count(graph.n_expansions)}: ${children}${best}.`;
}

function setUpSteps(view, graph) {
  const [slider, back, forward, whole, text] =
    ["step", "back", "forward", "whole", "step-text"].map((id) => document.getElementById(id));
  const end = graph.steps.length;
  document.getElementById("stepper").hidden = text.hidden = end === 0;
  slider.max = end;
  const go = (index) => {
    slider.value = index;
    back.disabled = index === 0;
    whole.disabled = index === end;
    forward.textContent = index === end ? "First expansion" : "Next expansion";
    text.textContent = narrate(graph, graph.steps[index]);
    view.rewind(graph.steps[index]);
  };
  slider.addEventListener("input", () => go(slider.valueAsNumber));
  back.addEventListener("click", () => go(slider.valueAsNumber - 1));
  forward.addEventListener("click", () => go((slider.valueAsNumber + 1) % (end + 1)));
  whole.addEventListener("click", () => go(end));
  go(end);
}

function describeExtent({ nodes, n_states: nStates }) {
  const nDrawn = nodes.filter((node) => node.order > 0).length;
  const part = nDrawn === nStates
    ? `All ${counted(nStates, "state")}`
    : `${count(nDrawn)} of ${count(nStates)} states: the path, the expanded states and the best of the rest`;
  return `${part}, in a column for each size with the best on top. Orange is the path to the answer; `
    + "an outline marks a state that was expanded. Point at a state to see its features.";
}

document.getElementById("extent").textContent = describeExtent(report.graph);
setUpSteps(new GraphView(document.getElementById("graph"), report.graph), report.graph);
