// The buttons and the slider that step through the expansions.

function narrate({ nodes, steps, n_expansions: nExpansions }, index) {
  const step = steps[index];
  if (!step) {
    if (steps.length === nExpansions) return "The whole search.";
    return `The whole search. The steps show ${count(steps.length)} of its ${count(nExpansions)} expansions; `
      + "the others are of states that are not drawn.";
  }
  const scored = step.children.map((child) => nodes[child].score).filter((score) => score !== null);
  const best = scored.length ? `; the best drawn has an own score of ${rounded(extent(scored)[1])}` : "";
  const part = step.children.length < step.n_children ? `, ${count(step.children.length)} drawn` : "";
  const children = counted(step.n_children, "child", "children") + part;
  const nSkipped = step.number - (steps[index - 1]?.number ?? 0) - 1;
  const skipped = nSkipped ? ` Skipped: ${counted(nSkipped, "expansion")} of states that are not drawn.` : "";
  return `Expansion ${count(step.number)} of ${count(nExpansions)}: ${children}${best}.${skipped}`;
}

function setUpSteps(graph) {
  const [slider, back, forward, whole, text] =
    ["step", "back", "forward", "whole", "step-text"].map((id) => document.getElementById(id));
  const end = graph.steps.length;
  document.getElementById("stepper").hidden = text.hidden = end === 0;
  slider.max = end;
  const go = (index) => {
    slider.value = index;
    // A button that is truly disabled would drop the keyboard's focus.
    back.setAttribute("aria-disabled", index === 0);
    whole.setAttribute("aria-disabled", index === end);
    forward.textContent = index === end ? "First expansion" : "Next expansion";
    text.textContent = narrate(graph, index);
    view.rewind(graph.steps[index]);
  };
  slider.addEventListener("input", () => go(slider.valueAsNumber));
  back.addEventListener("click", () => go(Math.max(slider.valueAsNumber - 1, 0)));
  forward.addEventListener("click", () => go((slider.valueAsNumber + 1) % (end + 1)));
  whole.addEventListener("click", () => go(end));
  go(end);
}

setUpSteps(report.graph);
