// @ts-check
// The edges of the job graph, drawn between where CSS has put the vertices.

import { html, show, svg } from "./dom.js";
import { bytes } from "./format.js";

/** @import { Edge, Job } from "./types" */
/** @typedef {{ id: string, box: DOMRect, x: number, y: number }} Port */
/** @typedef {{ start: Port, end: Port }} Hop */

/** Room for a label. A vertex is at least this high for each input. */
export const PORT_SPACING = 36;
/** An edge's last stretch is level, and carries its label. So labels stand in a column, and never cover each other. */
const LABEL_STRETCH = 104;

/**
 * @param {Job} job
 * @param {{ id: string }[][]} routes For each edge, the elements that it passes, with both ends.
 * @param {number} zoom
 */
export function drawEdges({ edges }, routes, zoom) {
  const origin = rectangleOf("graph");
  /** @param {{ id: string }} element */
  const boxOf = ({ id }) => {
    const { left, top, width, height } = rectangleOf(id);
    return new DOMRect((left - origin.left) / zoom, (top - origin.top) / zoom, width / zoom, height / zoom);
  };
  const hops = routes.map((route) =>
    route.slice(1).map((to, index) => {
      const [start, end] = [boxOf(route[index]), boxOf(to)];
      return {
        start: { id: route[index].id, box: start, x: start.right, y: 0 },
        end: { id: to.id, box: end, x: end.left, y: 0 },
      };
    }),
  );
  spread(hops.flat(), "start", "end");
  spread(hops.flat(), "end", "start");
  show(
    "edges",
    edges.map((edge, index) => line(edge, hops[index])),
  );
  show(
    "labels",
    edges.map((edge, index) => label(edge, hops[index])),
  );
}

/** @param {string} id */
const rectangleOf = (id) => /** @type {HTMLElement} */ (document.getElementById(id)).getBoundingClientRect();

/**
 * The edges on one side of a vertex spread along it, in the order of their other ends.
 * @param {Hop[]} hops
 * @param {keyof Hop} side
 * @param {keyof Hop} otherSide
 */
function spread(hops, side, otherSide) {
  for (const sharing of Map.groupBy(hops, (hop) => hop[side].id).values()) {
    const { box } = sharing[0][side];
    const spacing = Math.min(PORT_SPACING, box.height / sharing.length);
    sharing.sort((a, b) => a[otherSide].box.top - b[otherSide].box.top);
    sharing.forEach((hop, index) => {
      hop[side].y = box.top + box.height / 2 + (index - (sharing.length - 1) / 2) * spacing;
    });
  }
}

/**
 * @param {Edge} edge
 * @param {Hop[]} hops
 */
function line(edge, hops) {
  const curves = hops.map(({ start, end }) => {
    const level = end.x - LABEL_STRETCH;
    const middle = (start.x + level) / 2;
    return `${start.x},${start.y} C${middle},${start.y} ${middle},${end.y} ${level},${end.y} H${end.x - 6}`;
  });
  const tip = hops[hops.length - 1].end;
  return svg(
    "g",
    { class: edgeClass(edge) },
    svg("path", { d: `M${curves.join(" L")}` }),
    svg("path", { class: "tip", d: `M${tip.x},${tip.y} l-9,-5 v10 z` }),
  );
}

/** @param {Edge} edge */
function edgeClass({ mergesRegions, kind }) {
  return kind === "pipelined" ? mergesRegions && "merges" : "stored";
}

/** @param {Edge} edge */
function edgeHint({ strategy, implied, mergesRegions, kind, unconsumed }) {
  if (kind !== "pipelined") {
    return `This edge goes through storage, and so cuts regions. ${bytes(unconsumed ?? 0)} wait for its consumer.`;
  }
  return implied && strategy === "REBALANCE"
    ? "Unequal parallelism implies this rebalance. Equal parallelism or rescale() keeps regions small."
    : mergesRegions && "This edge ties subtasks together, so that they restart together. A durable one would not.";
}

/**
 * @param {Edge} edge
 * @param {Hop[]} hops
 */
function label(edge, hops) {
  const { end } = hops[hops.length - 1];
  const { strategy, mergesRegions, kind } = edge;
  const style = `left: ${end.x - LABEL_STRETCH / 2 - 4}px; top: ${end.y}px`;
  const note = kind === "pipelined" ? mergesRegions && "merges regions" : kind;
  return html(
    "span.label",
    { class: edgeClass(edge), title: edgeHint(edge), style },
    strategy,
    note && html("small", {}, note),
  );
}
