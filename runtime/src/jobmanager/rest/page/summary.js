// The top of the page: which job this is, what is wrong with it, and whether it keeps up.

import { badge, html, show, svg } from "./dom.js";
import {
  age,
  count,
  highest,
  integer,
  lowest,
  percent,
  rate,
  sum,
  watermark,
  watermarkLag,
} from "./format.js";
import { HIGH_BACKPRESSURE, lowestWatermark } from "./tasks.js";

const RATES_SHOWN = 60;
const rates = [];

const readRate = (job) => sum(job.tasks, (task) => (job.vertices[task.vertex].isSource ? task.input : 0));

export function noteRate(job) {
  rates.push(readRate(job));
  if (rates.length > RATES_SHOWN) rates.shift();
}

export function showSummary(job, isAway) {
  const { status } = job;
  show(
    "heading",
    html("h1", {}, status.jobName),
    badge(job.shownState),
    html(
      "span.muted.facts",
      {},
      `revision ${status.revision} · JobManager epoch ${status.epoch} · `,
      html("code", {}, job.flinkId),
    ),
    html("span.link", {}, isAway ? "Disconnected" : "Live"),
  );
  show(
    "summary",
    [tasks, restarts, throughput, backpressure, eventTime, checkpoints].map((part) => part(job)),
  );
}

function tile(name, value, note, { isTroubled, chart } = {}) {
  const figure = html("div.figure", {}, html("b", {}, value), chart);
  return html(
    "div.tile",
    { class: isTroubled && "troubled" },
    html("h3", {}, name),
    figure,
    html("p.muted", {}, note),
  );
}

function tasks(job) {
  const [running, finished] = ["RUNNING", "FINISHED"].map((state) => sum(job.tasks, (it) => it.shownState === state));
  const known = job.shownState === "UNKNOWN" ? "–" : integer(running);
  const note = `${count(job.regions.length, "region")} · ${count(job.taskManagers.length, "TaskManager")}`;
  const isTroubled = !job.hasEnded && running + finished < job.tasks.length;
  return tile("Tasks running", `${known} / ${integer(job.tasks.length)}`, note, { isTroubled });
}

function restarts({ status, incidents, now }) {
  const note = incidents.length
    ? `last ${age(now - highest(incidents, (it) => it.lastTime))} ago`
    : `none in ${age(now - Date.parse(status.startTime))}`;
  return tile("Region restarts", integer(status.restarts), note);
}

function throughput(job) {
  const [top, step] = [highest(rates, Number) || 1, 100 / Math.max(rates.length - 1, 1)];
  const points = rates.map((value, index) => `${index * step},${22 - (20 * value) / top}`).join(" ");
  const chart = svg(
    "svg",
    { class: "sparkline", viewBox: "0 0 100 24", preserveAspectRatio: "none" },
    svg("polyline", { points }),
  );
  return tile(
    "Records read",
    `${rate(readRate(job))}/s`,
    `${rate(sum(job.tasks, (task) => task.written))}/s written`,
    { chart },
  );
}

function backpressure({ tasks }) {
  const [held, busy] = [highest(tasks, (task) => task.backpressure), highest(tasks, (task) => task.busy)];
  const isTroubled = held > HIGH_BACKPRESSURE;
  return tile("Highest backpressure", percent(held), `busiest task ${percent(busy)} busy`, { isTroubled });
}

function eventTime({ tasks, now }) {
  const time = lowestWatermark(tasks);
  const note = time === null ? "no watermark" : `lowest: ${watermark(time, now)}`;
  return tile("Watermark lag", watermarkLag(time, now) ?? "–", note);
}

function checkpoints({ regions, status, now }) {
  const times = regions.filter((region) => !region.isDone).map((region) => region.checkpointTime);
  const missing = times.filter((time) => time === null).length;
  const value = missing || !times.length ? "–" : age(now - lowest(times));
  const completed = `${integer(status.completedCheckpoints)} completed`;
  const note = missing ? `none yet in ${count(missing, "region")}` : completed;
  const isTroubled = status.problems.some(({ kind }) => kind === "CheckpointsStalled");
  return tile("Oldest checkpoint", value, note, { isTroubled });
}
