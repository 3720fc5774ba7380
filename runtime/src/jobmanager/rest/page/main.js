// Polls the JobManager, follows what the user chooses, and has each part of the page drawn.

import { changeChoices, readChoices } from "./address.js";
import { keepingFocus, reveal } from "./dom.js";
import { showGraph } from "./graph.js";
import { offerHotKeys } from "./keys.js";
import { showAway, showProblems } from "./notices.js";
import { noteRate, showSummary } from "./summary.js";
import { showCheckpoints, showKeyedState, showTaskManagers } from "./tables.js";
import { showTasks } from "./tasks.js";
import { showTimeline } from "./timeline.js";

const RETRY_MILLIS = 1000;
/** A frozen JobManager accepts connections, and never answers. */
const TIMEOUT_MILLIS = 5000;
const ENDED = ["FINISHED", "CANCELED", "FAILED", "SUSPENDED"];
/** Each tab has its own, so that a process that exits waits until all have heard of the end. */
const TAB = Math.floor(Math.random() * 2 ** 32);
const UNKNOWN_FIGURES = { input: NaN, output: NaN, written: NaN, busy: NaN, backpressure: NaN, activity: "" };

const search = document.getElementById("search");
let job = null;
let answeredAt = 0;
let isAway = false;

function choose(changes, amends = false) {
  changeChoices({ page: 0, ...changes }, amends);
  draw();
}

function draw() {
  document.body.classList.toggle("away", isAway);
  document.body.classList.toggle("stale", isAway && !job?.hasEnded);
  showAway(isAway, job, performance.now() - answeredAt);
  if (!job) return;
  const chosen = readChoices(job);
  document.title = `${job.status.jobName} · ${job.shownState} · Riffle`;
  document.querySelector("main").hidden = false;
  if (search.value !== chosen.search) search.value = chosen.search;
  keepingFocus(() => {
    showProblems(job);
    showSummary(job, isAway);
    showGraph(job, chosen);
    showTimeline(job);
    showCheckpoints(job, chosen);
    showTasks(job, chosen);
    showKeyedState(job);
    offerHotKeys(job);
    showTaskManagers(job);
  });
}

/** Adds what several parts need, such as the list of all tasks, each knowing its place. */
function prepare(reply) {
  const tasks = reply.vertices.flatMap(({ name, tasks }, vertex) =>
    tasks.map((task, subtask) =>
      Object.assign(task, { vertex, subtask, vertexName: name, shownState: task.isSilent ? "SILENT" : task.state }),
    ),
  );
  const hasEnded = ENDED.includes(reply.status.state);
  const request = hasEnded ? undefined : reply.requests.find(({ endTime }) => endTime === null);
  return { ...reply, tasks, hasEnded, request, shownState: request?.isStop ? "STOPPING" : reply.status.state };
}

/** The last picture stays, without what only held at that moment. */
function forgetPresent() {
  job.shownState = "UNKNOWN";
  job.tasks.forEach((task) => Object.assign(task, UNKNOWN_FIGURES, { shownState: "UNKNOWN" }));
}

/** With `after`, the JobManager answers in a second, or at once if the job ends. */
async function fetchJob() {
  const query = new URLSearchParams({ tab: TAB, ...(job && !isAway && { after: job.status.state }) });
  try {
    const reply = await fetch(`web/job.json?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MILLIS) });
    return reply.ok ? await reply.json() : null;
  } catch {
    return null;
  }
}

async function poll() {
  const reply = await fetchJob();
  isAway = !reply;
  try {
    if (reply) accept(reply);
    else if (job && !job.hasEnded) forgetPresent();
    draw();
  } finally {
    if (reply) poll();
    else setTimeout(poll, RETRY_MILLIS);
  }
}

function accept(reply) {
  const planOf = ({ status }) => `${status.runId}/${status.revision}/${status.scaling.rescales}`;
  // Another plan numbers its regions and vertices anew.
  if (job && planOf(job) !== planOf(reply)) changeChoices({ regions: null, vertex: null, subtask: null }, true);
  [job, answeredAt] = [prepare(reply), performance.now()];
  noteRate(job);
}

addEventListener("pagehide", () => {
  fetch(`web/job.json?tab=${TAB}&leaving=true`, { keepalive: true }).catch(() => null);
});

document.addEventListener("click", ({ target }) => {
  const { choose: changes, reveal: id } = target.closest("[data-choose], [data-reveal]")?.dataset ?? {};
  if (changes) choose(JSON.parse(changes));
  if (id) reveal(id);
});
// A word that is typed is one step for Back.
search.addEventListener("input", () => choose({ search: search.value }, readChoices(job).search !== ""));
window.addEventListener("popstate", draw);
window.addEventListener("resize", draw);
poll();
