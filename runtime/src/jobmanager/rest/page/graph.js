// The job graph. CSS lays the vertices out in columns, and the edges are then drawn between where they ended up.

import { choosing, html, listing, loadBar, show } from "./dom.js";
import { PORT_SPACING, drawEdges } from "./edges.js";
import { chainEnds, count, highest, percent, rate, regionList, sum } from "./format.js";
import { HIGH_BACKPRESSURE } from "./tasks.js";

/** A vertex with more subtasks or regions than these draws them smaller, and without numbers. */
const NUMBERED_SUBTASKS = 16;
const NUMBERED_REGIONS = 8;
/** A task that is busy for more of the time holds the job up. */
const SATURATED = 0.8;
const ZOOM_STEP = 1.25;

export function showGraph(job, chosen) {
  const { pipelines, routes } = layOut(job);
  show("bottleneck", bottleneck(job));
  show(
    "graph",
    pipelines.map((columns) => pipeline(job, columns, chosen)),
  );
  drawEdges(job, routes, applyZoom(chosen));
}

/** Returns the factor. */
function applyZoom({ zoom, page }) {
  const canvas = document.querySelector(".canvas");
  const { style } = canvas.firstElementChild;
  if (zoom === "fit") style.zoom = 1;
  const factor = zoom === "fit" ? Math.floor((1000 * canvas.clientWidth) / canvas.scrollWidth) / 1000 : zoom;
  style.zoom = factor;
  const button = (text, label, zoom) => html("button", { "aria-label": label, ...choosing({ zoom, page }) }, text);
  const step = (by) => Math.round(factor * by * 100) / 100;
  show(
    "zoom",
    button("−", "Zoom out", step(1 / ZOOM_STEP)),
    button(percent(factor), "Actual size", 1),
    button("+", "Zoom in", step(ZOOM_STEP)),
    button("Fit", "Fit the graph to the page", "fit"),
  );
  return factor;
}

/** Tasks before it are backpressured, and those after it idle. */
function bottleneck({ tasks }) {
  const task = tasks.reduce((most, task) => (task.busy > most.busy ? task : most));
  if (!(task.busy > SATURATED)) return null;
  const { vertex, subtask, vertexName, busy } = task;
  const text = `Busiest: ${chainEnds(vertexName)}, subtask ${subtask}, ${percent(busy)} busy`;
  return html("button.chip", listing({ vertex, subtask }), text);
}

/**
 * Sorts the vertices into pipelines that no edge joins, and each pipeline into columns. An edge that skips a column
 * gets a stop of its own there, which keeps it clear of the vertices. A route lists an edge's stops from end to end.
 */
function layOut({ vertices, edges }) {
  const stops = vertices.map((_, vertex) => ({
    id: `vertex-${vertex}`,
    vertex,
    column: 0,
    pipeline: vertex,
    inputs: [],
  }));
  // Vertices come in topological order.
  for (const { from, to } of edges.toSorted((a, b) => a.to - b.to)) {
    stops[to].column = Math.max(stops[to].column, stops[from].column + 1);
    const [kept, joined] = [stops[from].pipeline, stops[to].pipeline];
    stops.filter((stop) => stop.pipeline === joined).forEach((stop) => (stop.pipeline = kept));
  }
  const routes = edges.map(({ from, to }, edge) => {
    const route = [stops[from]];
    for (let column = stops[from].column + 1; column < stops[to].column; column++) {
      route.push({
        id: `edge-${edge}-${column}`,
        column,
        pipeline: stops[to].pipeline,
        inputs: [route.at(-1)],
      });
      stops.push(route.at(-1));
    }
    stops[to].inputs.push(route.at(-1));
    return [...route, stops[to]];
  });
  const pipelines = [...Map.groupBy(stops, (stop) => stop.pipeline).values()].map((members) => {
    const columns = Object.values(Object.groupBy(members, (stop) => stop.column));
    // Keeping each stop level with its inputs avoids most crossings.
    const level = ({ inputs }) => sum(inputs, (input) => input.row) / (inputs.length || 1);
    for (const column of columns)
      column.sort((a, b) => level(a) - level(b)).forEach((stop, row) => (stop.row = row));
    return columns;
  });
  return { pipelines, routes };
}

function pipeline(job, columns, chosen) {
  const tasks = columns.flat().flatMap((stop) => job.vertices[stop.vertex]?.tasks ?? []);
  const regions = [...new Set(tasks.map((task) => task.region))].sort((a, b) => a - b);
  const stop = (it) =>
    it.vertex === undefined ? html("div.passage", { id: it.id }) : vertex(job, it, chosen);
  return html(
    "div.pipeline",
    {},
    html("p", {}, html("strong", {}, regionList(regions)), ` · a failure restarts ${reach(job, regions)}`),
    html(
      "div.columns",
      {},
      columns.map((column) => html("div.column", {}, column.map(stop))),
    ),
  );
}

function reach(job, regions) {
  if (job.restartsAll) return `all regions of the job: ${count(job.tasks.length, "task")}`;
  const most = count(
    highest(regions, (id) => job.regions[id].tasks),
    "task",
  );
  return regions.length === 1 ? `its ${most}` : `one of them: at most ${most}`;
}

function vertex(job, { id, vertex, inputs }, chosen) {
  const { name, tasks } = job.vertices[vertex];
  const backpressure = highest(tasks, (task) => task.backpressure);
  const busy = highest(tasks, (task) => task.busy);
  const byRegion = [...Map.groupBy(tasks, (task) => task.region)];
  const isDense = tasks.length > NUMBERED_SUBTASKS || byRegion.length > NUMBERED_REGIONS;
  const isChosen = chosen.vertex === vertex;
  const operators = name.split(/(?= -> )/).map((operator) => html("span", {}, operator));
  const figure = (label, value) => html("span", {}, html("b", {}, value), ` ${label}`);
  return html(
    "div.vertex",
    { id, class: isChosen && "chosen", style: `min-height: ${inputs.length * PORT_SPACING}px` },
    html(
      "div.head",
      {},
      html("button.name", listing({ vertex }), operators),
      html("span.muted", { title: "Parallelism" }, `×${tasks.length}`),
    ),
    html(
      "div.regions",
      { class: isDense && "dense" },
      byRegion.map(([region, own]) =>
        regionBox(job, region, own, chosen, isDense, byRegion.length <= NUMBERED_REGIONS),
      ),
    ),
    html(
      "div.figures",
      {},
      figure("in/s", rate(sum(tasks, (it) => it.input))),
      figure("out/s", rate(sum(tasks, (it) => it.output))),
    ),
    loadBar({ backpressure, busy: Math.min(busy, 1 - backpressure) }),
    html(
      "div.figures",
      { title: "The highest of its subtasks" },
      figure("backpressured", percent(backpressure)),
      figure("busy", percent(busy)),
    ),
  );
}

function regionBox(job, region, tasks, chosen, isDense, isNumbered) {
  const { tasks: size, restarts, restartAt } = job.regions[region];
  const tone = ({ shownState, backpressure }) =>
    restartAt ? "bad" : backpressure > HIGH_BACKPRESSURE ? "backpressured" : shownState;
  const cell = (task) => {
    const { vertex, subtask, shownState, attempt, busy } = task;
    const isChosen = chosen.vertex === vertex && chosen.subtask === subtask;
    const title = `Subtask ${subtask}, region ${region}: ${shownState}, attempt ${attempt}, ${percent(busy)} busy`;
    return html(
      "button.cell",
      {
        class: `${tone(task)}${isChosen ? " chosen" : ""}`,
        style: `--busy: ${Math.round(busy * 10) * 10 || 0}%`,
        title,
        // Hundreds of stops would make the keyboard useless. The table of tasks has all that they lead to.
        tabindex: -1,
        ...listing({ vertex, subtask }),
      },
      !isDense && subtask,
    );
  };
  return html(
    "div.region",
    {
      class: chosen.regions && (chosen.regions.includes(region) ? "chosen" : "faded"),
      title: `Region ${region}: ${count(size, "task")}, ${count(restarts, "restart")}`,
      ...listing({ regions: [region] }),
    },
    isNumbered && html("button.id", {}, `R${region}`),
    tasks.map(cell),
  );
}
