// Checkpoints, savepoints, keyed state and TaskManagers.

import { badge, html, show, table, title } from "./dom.js";
import { age, bytes, chainEnds, clock, compareNames, duration, integer, percent, sum } from "./format.js";

const LISTED_WAITS = 3;

const numberHeading = (name) => html("th.number", {}, name);
const number = (text) => html("td.number", {}, text);

export const kindOf = ({ isStop, isSavepoint }) => (isStop ? "stop" : isSavepoint ? "savepoint" : "requested checkpoint");

export function showCheckpoints(job, chosen) {
  const { now, lastFailedCheckpoint: failed } = job;
  const listed = job.checkpoints.filter(({ region }) => chosen.regions?.includes(region) ?? true);
  // One that hangs must not sink below the newer ones of other regions.
  const isOverdue = (it) => it.state === "IN_PROGRESS" && it.duration > job.checkpointInterval;
  listed.sort((a, b) => isOverdue(b) - isOverdue(a) || b.id - a.id);
  const row = (it) =>
    html(
      "tr",
      { title: it.cause ?? undefined, "data-key": it.id },
      html("td", {}, it.id),
      html("td", {}, `R${it.region}`),
      html("td", {}, badge(it.state)),
      html("td", {}, clock(it.time, now)),
      number(`${it.acknowledged}/${it.tasks}`),
      number(duration(it.duration)),
      number(bytes(it.bytes)),
    );
  const size = bytes(sum(job.regions, (region) => region.checkpointBytes));
  const savepoint = job.requests.findLast((request) => request.path);
  const failure = job.requests.findLast((request) => request.error && !(request.endTime < savepoint?.endTime));
  const savepointLabel = job.shownState === "UNKNOWN" ? "Last savepoint that this page heard of" : "Last savepoint";
  const remark = (label, time, text) =>
    html("p.remark", {}, html("span.muted", {}, `${label}, ${clock(time, now)}: `), text);
  show(
    "checkpoints",
    title(
      "Checkpoints",
      `every ${duration(job.checkpointInterval)} · ${size} of state · ${integer(job.failedCheckpoints)} failed`,
    ),
    table(
      ["Id", "Region", "Status", "Started", ...["Tasks", "Took", "Size"].map(numberHeading)],
      listed.map(row),
    ),
    html(
      "div.remarks.scroll",
      {},
      !listed.length && html("p.empty", {}, "No recent checkpoint."),
      savepoint && remark(savepointLabel, savepoint.endTime, savepoint.path),
      job.request && remark(`A ${kindOf(job.request)} is under way`, job.request.time, `waits for ${job.requestWaitsFor}`),
      ...listed
        .filter((it) => it.state === "IN_PROGRESS" && job.regions[it.region].checkpointWaitsFor)
        .slice(0, LISTED_WAITS)
        .map((it) =>
          remark(`${it.id} of region ${it.region}`, it.time, `waits for ${job.regions[it.region].checkpointWaitsFor}`),
        ),
      failed &&
        remark(
          `Last failed: ${failed.id} of region ${failed.region}`,
          failed.time + failed.duration,
          failed.cause,
        ),
      failure && remark(`A ${kindOf(failure)} failed`, failure.endTime, failure.error),
    ),
  );
}

export function showKeyedState({ vertices }) {
  const row = ({ name, tasks }) => {
    const total = (figure) => sum(tasks, (task) => task.keyedState?.[figure] ?? 0);
    const lookUps = total("hits") + total("misses");
    return html(
      "tr",
      {},
      html("td.words", {}, chainEnds(name)),
      number(integer(total("entries"))),
      number(bytes(total("memory"))),
      number(bytes(total("disk"))),
      number(lookUps ? percent(total("hits") / lookUps) : "–"),
    );
  };
  const rows = vertices.filter(({ tasks }) => tasks.some((task) => task.keyedState)).map(row);
  const headings = ["Operator", ...["Entries", "In memory", "On disk", "Cache hits"].map(numberHeading)];
  show("keyed-state", ...(rows.length ? [title("Keyed state", "over all subtasks"), table(headings, rows)] : []));
}

export function showTaskManagers({ taskManagers, status, now, shownState }) {
  const state = ({ isSilent, isLeaving }) =>
    shownState === "UNKNOWN" ? shownState : isSilent ? "SILENT" : isLeaving ? "TERMINATING" : "REGISTERED";
  const registered = (it) =>
    html(
      "tr",
      {},
      html("td.words", {}, it.name),
      html("td", {}, badge(state(it))),
      html("td", {}, it.address),
      number(`${it.usedSlots} / ${it.slots}`),
      number(it.tasks),
      number(`${age(now - it.lastHeartbeat)} ago`),
    );
  const absent = ({ id, lost }) => {
    const note = lost
      ? `${lost.shutDown ? "" : `${lost.cause}, `}${age(now - Date.parse(lost.time))} ago`
      : "has yet to register with this JobManager";
    return html(
      "tr",
      {},
      html("td.words", {}, id.name),
      html("td", {}, badge(lost ? (lost.shutDown ? "SHUT_DOWN" : "LOST") : "EXPECTED")),
      html("td.muted", { colspan: 4 }, note),
    );
  };
  const rows = [
    ...taskManagers.toSorted((a, b) => compareNames(a.name, b.name)).map(registered),
    ...status.taskManagers
      .filter((it) => !it.registered)
      .reverse()
      .map(absent),
  ];
  show(
    "task-managers",
    title(
      "TaskManagers",
      `slots: ${integer(status.slotsNeeded)} needed, ${integer(status.slotsAvailable)} offered`,
    ),
    table(
      ["Name", "Status", "Address", ...["Slots used", "Tasks", "Last heartbeat"].map(numberHeading)],
      rows,
    ),
    !rows.length && html("p.empty", {}, "None has registered."),
  );
}
