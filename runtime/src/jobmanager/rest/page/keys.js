// @ts-check
// The hottest keys of each task. They are the job's data, so they come only on request, and only with the token.

import { html, show, table } from "./dom.js";
import { percent, rate } from "./format.js";

/** @import { HotKey, HotTask, Job } from "./types" */

const LISTED_TASKS = 20;

const section = /** @type {HTMLElement} */ (document.getElementById("hot-keys"));
const token = /** @type {HTMLInputElement} */ (document.getElementById("token"));

/** @param {Job} job */
export function offerHotKeys({ tasks, hasToken }) {
  section.hidden = !tasks.some((task) => task.keyedState);
  token.hidden = !hasToken;
}

async function ask() {
  /** @type {HeadersInit} */
  const headers = token.value ? { Authorization: `Bearer ${token.value.trim()}` } : {};
  /** @param {string} text */
  const say = (text) => show("keys", html("p.empty", {}, text));
  try {
    const reply = await fetch("riffle/v1/hot-keys", { headers });
    if (reply.status === 401) return say("That is not the job's token.");
    /** @type {{ tasks: HotTask[] }} */
    const { tasks } = await reply.json();
    if (!tasks.length) return say("No key has 2% of a running task's records.");
    /** @param {HotTask} task */
    const load = ({ recordsPerSecond, keys }) => recordsPerSecond * keys[0].share;
    const rows = tasks.sort((a, b) => load(b) - load(a)).slice(0, LISTED_TASKS);
    show("keys", table(["Operator", "Subtask", "In/s", "Keys, with their shares"], rows.map(row)));
  } catch {
    say("The JobManager does not answer.");
  }
}

/** @param {HotTask} task */
function row({ operator, subtask, recordsPerSecond, keys }) {
  /** @param {HotKey} hot */
  const key = ({ key, share }) => html("div", {}, html("code", {}, key), ` ${percent(share)}`);
  const cells = [html("td.words", {}, operator), html("td", {}, subtask), html("td", {}, rate(recordsPerSecond))];
  return html("tr", {}, cells, html("td.words", {}, keys.map(key)));
}

document.getElementById("ask-keys")?.addEventListener("click", ask);
token.addEventListener("keydown", ({ key }) => key === "Enter" && ask());
