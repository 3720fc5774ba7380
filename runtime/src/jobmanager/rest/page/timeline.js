// What restarted, why, and what else went with it; and each change of JobManager.

import { html, listing, show, title } from "./dom.js";
import { age, clock, count, duration, integer, regionList, sum } from "./format.js";
import { kindOf } from "./tables.js";

const REASONS = {
  TaskFailure: "A task failed",
  HeartbeatTimeout: "A TaskManager was lost",
  ConnectionLost: "A data connection broke",
  CheckpointFailure: "Checkpoints failed",
  NoResourceAvailable: "No slots were free",
  ExecutionMissing: "A task went missing",
  PlannedMove: "Moved off a terminating TaskManager",
};
const ENDINGS = {
  FINISHED: "The job finished",
  CANCELED: "The job was cancelled",
  FAILED: "The job failed",
  SUSPENDED: "The job was stopped",
};

export function showTimeline(job) {
  const { status, now } = job;
  const start = {
    id: "start",
    time: Date.parse(status.startTime),
    kind: "neutral",
    name: `Revision ${status.revision} started`,
  };
  const end = {
    id: "end",
    time: job.endTime,
    kind: status.error ? "bad" : "neutral",
    name: ENDINGS[status.state],
    message: status.error,
  };
  const events = [
    start,
    ...job.incidents.map((incident) => failover(job, incident)),
    ...takeovers(job).map(takeover),
    ...job.requests.filter((it) => it.isStop || it.error).map((it) => request(job, it)),
    ...(status.scaling.lastRescale ? [rescale(status.scaling)] : []),
    ...(job.hasEnded ? [end] : []),
  ].sort((a, b) => a.time - b.time);
  show(
    "timeline",
    title(
      "Failovers and reconciliations",
      job.incidentsTruncated && "the first cause, and the latest",
    ),
    axis(events, now),
    html(
      "ol.events.scroll",
      {},
      events.toReversed().map((event) => entry(event, now)),
    ),
  );
}

function failover(job, incident) {
  const { time, lastTime, reason, cause, message, lastMessage, regions, isOfEarlierLayout } = incident;
  const effect = isOfEarlierLayout
    ? `Restarted ${count(regions.length, "region")} of the job as it was before a rescale`
    : restarted(job, regions);
  const repeats = incident.count > 1 && `${integer(incident.count)} times since ${clock(time, job.now)}`;
  return {
    id: `${time}-${regions[0]}`,
    time: lastTime,
    kind: reason === "PlannedMove" ? "planned" : "bad",
    name: REASONS[reason] ?? reason,
    tag: cause ?? reason,
    repeats,
    effect,
    message,
    lastMessage: lastMessage !== message && lastMessage,
  };
}

function request(job, { id, time, endTime, path, error, ...kind }) {
  const name = `A ${kindOf(kind)} ${error ? "failed" : endTime ? "was completed" : "is under way"}`;
  const effect = !endTime && id === job.request?.id && `It waits for ${job.requestWaitsFor}`;
  return { id: `request-${id}`, time: endTime ?? time, kind: error ? "bad" : "planned", name, effect, message: error ?? path };
}

function restarted(job, regions) {
  const tasks = sum(regions, (id) => job.regions[id].tasks);
  return [
    `Restarted ${integer(tasks)} of ${count(job.tasks.length, "task")}, in `,
    html(
      "button.chip",
      { title: "Show these in the graph and the tables", ...listing({ regions }) },
      regionList(regions),
    ),
  ];
}

function rescale({ lastRescale, slotsUsed, rescales }) {
  return {
    id: "rescale",
    time: Date.parse(lastRescale.time),
    kind: "planned",
    name: `Rescaled from ${integer(lastRescale.fromSlots)} to ${count(slotsUsed, "slot")}`,
    tag: `rescale ${rescales}`,
  };
}

/** Each with its pass through RECONCILING, if it had one. The status has this JobManager's from its start. */
function takeovers({ takeovers, reconciliations, status }) {
  const { epoch, reconciliation: own } = status;
  const current = own && {
    ...own,
    epoch,
    time: Date.parse(own.startTime),
    endTime: own.endTime && Date.parse(own.endTime),
  };
  const all = [...takeovers, ...reconciliations, ...(current ? [current] : [])];
  return [...new Map(all.map((it) => [it.epoch, it])).values()];
}

function takeover({ epoch, time, endTime, adoptedRegions, restartedRegions }) {
  const progress = endTime
    ? `Reconciled in ${duration(endTime - time)}`
    : "Waiting for TaskManagers to report. So far";
  const effect =
    adoptedRegions === undefined
      ? "It has adopted no region"
      : `${progress}: ${count(adoptedRegions, "region")} adopted as running, ${integer(restartedRegions)} restarted`;
  return { id: `epoch-${epoch}`, time, kind: "takeover", name: "A new JobManager took over", tag: `epoch ${epoch}`, effect };
}

function axis(events, now) {
  const first = events[0].time;
  const mark = ({ id, time, kind, name }) =>
    html("button.mark", {
      "data-key": id,
      "data-reveal": `event-${id}`,
      tabindex: -1,
      class: kind,
      title: `${clock(time, now)} ${name}`,
      style: `left: ${((100 * (time - first)) / (now - first || 1)).toFixed(1)}%`,
    });
  return html(
    "div.axis",
    {},
    html("span.muted", {}, clock(first, now)),
    html("div", {}, events.map(mark)),
    html("span.muted", {}, clock(now, now)),
  );
}

function entry({ id, time, kind, name, tag, repeats, effect, message, lastMessage }, now) {
  return html(
    "li",
    { id: `event-${id}`, "data-key": id, tabindex: -1 },
    html("i.mark", { class: kind }),
    html(
      "div",
      {},
      html(
        "div.head",
        {},
        html("strong", {}, name),
        tag && html("code", {}, tag),
        repeats && html("span.badge.warn", {}, repeats),
        html("time.muted", {}, `${clock(time, now)} · ${age(now - time)} ago`),
      ),
      effect && html("p", {}, effect),
      message && html("pre", {}, message),
      lastMessage && html("pre", {}, html("span.muted", {}, "The latest: "), lastMessage),
    ),
  );
}
