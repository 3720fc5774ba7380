// @ts-check
// The notices at the top: what is wrong with the job, and that the page is cut off from it.

import { html, show } from "./dom.js";
import { age, count } from "./format.js";

/** @import { Job } from "./types" */

/** @type {(kind: string, name: string, ...text: unknown[]) => HTMLElement} */
const notice = (kind, name, ...text) =>
  html("p.notice", { class: kind, "data-key": name }, html("strong", {}, name), " ", text);

/** @param {Job} job */
export function showProblems(job) {
  const { status, request, now } = job;
  const silent = job.taskManagers.filter((it) => it.isSilent && it.tasks && !job.hasEnded);
  const lastStop = job.requests.findLast((it) => it.isStop);
  show(
    "problems",
    status.error && notice("bad", "The job has failed.", status.error),
    silent.length > 0 &&
      notice(
        "warn",
        `${count(silent.length, "TaskManager")} ${silent.length === 1 ? "is" : "are"} silent.`,
        `${silent[0].name} last answered ${age(now - silent[0].lastHeartbeat)} ago. Silent tasks count in no figure.`,
      ),
    request?.isStop && notice("planned", "The job is stopping.", `It waits for ${job.requestWaitsFor}.`),
    lastStop?.error && !job.hasEnded && notice("warn", "The last stop failed, and the job runs on.", lastStop.error),
    status.problems.map(({ kind, message }) => notice("warn", kind, message)),
    status.taskWarning && notice("warn", "TaskWarning", status.taskWarning),
  );
}

/**
 * The page cannot tell a JobManager that is down from a broken way to it, and says no more than it knows.
 * @param {boolean} isAway
 * @param {Job | null} job
 * @param {number} silence
 */
export function showAway(isAway, job, silence) {
  if (!isAway) return show("away");
  if (job?.hasEnded) return show("away", html("p.notice", {}, "The job has ended, and its JobManager no longer answers."));
  const picture = job && `This is how the job was ${age(silence)} ago. ${meaning(job, silence)} `;
  show("away", notice("warn", "The JobManager does not answer.", picture, "This page keeps trying."));
}

/**
 * @param {Job} job
 * @param {number} silence
 */
function meaning({ isLocal, gracePeriod }, silence) {
  if (isLocal) return "Its process has ended or is frozen: see its terminal, also for a newer savepoint.";
  const cause = "It may be down, or only the way to it, such as a port-forward.";
  return silence < gracePeriod
    ? `${cause} If it is down, tasks go on for up to ${age(gracePeriod)}, without checkpoints and commits.`
    : `${cause} If it has been down all this time, the TaskManagers have cancelled their tasks.`;
}
