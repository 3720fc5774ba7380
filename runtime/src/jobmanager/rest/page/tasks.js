// The table of tasks: filtered, sorted, and a page at a time.

import { badge, choosing, html, loadBar, show, table } from "./dom.js";
import {
  chainEnds,
  compareNames,
  duration,
  integer,
  lowest,
  percent,
  rate,
  regionList,
  watermark,
  watermarkLag,
} from "./format.js";

/** As in Flink, which calls a task's backpressure high above this share of the time. */
export const HIGH_BACKPRESSURE = 0.5;
const PAGE_ROWS = 25;

const isHealthy = (task) => task.shownState === "RUNNING" || task.shownState === "FINISHED";

/** Each with the value that it sorts by. */
const COLUMNS = [
  { name: "Task", value: (task) => task.vertex },
  { name: "Region", value: (task) => task.region },
  { name: "State", value: (task) => task.shownState },
  { name: "Attempt", value: (task) => task.attempt, isNumber: true },
  { name: "TaskManager", value: (task) => task.taskManager ?? "" },
  { name: "In/s", value: (task) => task.input, isNumber: true },
  { name: "Out/s", value: (task) => task.output, isNumber: true },
  { name: "Backpressure", value: (task) => task.backpressure, isNumber: true },
  { name: "Busy", value: (task) => task.busy, isNumber: true },
  { name: "Watermark", value: (task) => task.watermark ?? -Infinity },
];

export const lowestWatermark = (tasks) =>
  lowest(tasks.map((task) => task.watermark).filter((time) => time !== null));

export function showTasks(job, chosen) {
  const chip = (key, text, changes) =>
    html("button.chip", { title: "Remove this filter", "data-key": key, ...choosing(changes) }, text, " ×");
  const { regions, vertex, subtask } = chosen;
  show(
    "selection",
    regions && chip("regions", regionList(regions), { regions: null }),
    vertex !== null && chip("vertex", chainEnds(job.vertices[vertex].name), { vertex: null, subtask: null }),
    subtask !== null && chip("subtask", `subtask ${subtask}`, { subtask: null }),
  );
  const tasks = sorted(matching(job.tasks, chosen), chosen);
  const page = Math.max(0, Math.min(chosen.page, Math.ceil(tasks.length / PAGE_ROWS) - 1));
  const rows = tasks.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS).map((task) => row(job, task));
  show(
    "tasks",
    table(
      COLUMNS.map((column) => heading(column, chosen)),
      rows,
    ),
    !tasks.length && html("p.empty", {}, "No task matches."),
    tasks.length > PAGE_ROWS && pager(page, tasks.length),
  );
}

function matching(tasks, { regions, vertex, subtask, search }) {
  const [inRegions, words] = [regions && new Set(regions), search.toLowerCase().split(/\s+/)];
  const isFound = (task) => {
    const text = `${task.vertexName} subtask ${task.subtask} ${task.shownState} ${task.taskManager ?? ""}`;
    return words.every((word) => text.toLowerCase().includes(word));
  };
  const isChosen = (task) => (vertex ?? task.vertex) === task.vertex && (subtask ?? task.subtask) === task.subtask;
  return tasks.filter((task) => (inRegions?.has(task.region) ?? true) && isChosen(task) && isFound(task));
}

/** Unless a column is chosen, troubled tasks come first. */
function sorted(tasks, { sort, descending }) {
  const value = COLUMNS.find((column) => column.name === sort)?.value ?? isHealthy;
  const compare = (a, b) => (typeof a === "string" ? compareNames(a, b) : (a > b) - (a < b));
  const order = (a, b) => compare(value(a), value(b));
  return tasks.sort((a, b) => (descending ? order(b, a) : order(a, b)));
}

function heading({ name, isNumber }, { sort, descending }) {
  const direction = sort === name && (descending ? "descending" : "ascending");
  const next = { sort: name, descending: sort === name ? !descending : Boolean(isNumber) };
  return html(
    "th",
    { class: isNumber && "number", "aria-sort": direction },
    html("button", choosing(next), name),
  );
}

function row({ regions, now }, task) {
  const { restartAt } = regions[task.region];
  const note = task.isSilent ? `was ${task.state}` : !isHealthy(task) && task.activity;
  const doing = restartAt ? `restarts in ${duration(restartAt - now)}` : note;
  const lag = watermarkLag(task.watermark, now);
  const [input, output, backpressure, busy] = ["input", "output", "backpressure", "busy"].map((figure) =>
    task.shownState === "RUNNING" ? task[figure] : NaN,
  );
  const share = (value, bar) => html("td.number", {}, loadBar(bar), html("span.share", {}, percent(value)));
  return html(
    "tr",
    { "data-key": `${task.vertex}/${task.subtask}` },
    html("td.task.words", {}, chainEnds(task.vertexName), " ", html("span.muted", {}, `subtask ${task.subtask}`)),
    html("td", {}, html("button.chip", choosing({ regions: [task.region] }), `R${task.region}`)),
    html("td.words", { title: task.activity }, badge(task.shownState), doing && html("span.muted", {}, " ", doing)),
    html("td.number", {}, task.attempt),
    html("td.words", {}, task.taskManager ?? "–"),
    html("td.number", {}, rate(input)),
    html("td.number", {}, rate(output)),
    share(backpressure, { backpressure, busy: 0 }),
    share(busy, { backpressure: 0, busy }),
    html("td", {}, watermark(task.watermark, now), lag && html("span.muted", {}, ` ${lag} behind`)),
  );
}

function pager(page, total) {
  const [first, last] = [page * PAGE_ROWS + 1, Math.min((page + 1) * PAGE_ROWS, total)];
  // A disabled button would drop the keyboard's focus.
  const button = (text, to, isOff) =>
    html("button", { "aria-disabled": isOff && "true", ...choosing({ page: isOff ? page : to }) }, text);
  return html(
    "div.pager",
    {},
    html("span.muted", {}, `${integer(first)}–${integer(last)} of ${integer(total)}`),
    button("Previous", page - 1, page === 0),
    button("Next", page + 1, last === total),
  );
}
