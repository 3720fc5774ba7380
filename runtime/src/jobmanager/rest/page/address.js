// @ts-check
// What the user has chosen. It is kept in the address, so that reloading, Back and a copied link keep it.

/** @import { Job } from "./types" */

/** @param {string} text */
const natural = (text) => (/^\d+$/.test(text) ? Number(text) : null);

/**
 * Each with its default, and how its text is read.
 * @type {Record<string, [unknown, (text: string) => unknown]>}
 */
const CHOICES = {
  regions: [null, (text) => text.split(",").map(natural)],
  vertex: [null, natural],
  subtask: [null, natural],
  search: ["", String],
  sort: [null, String],
  descending: [false, (text) => text === "true"],
  page: [0, natural],
  zoom: [1, (text) => (text === "fit" ? text : Math.min(Math.max(Number(text) || 1, 0.1), 2))],
};

/**
 * What names no part of this job is left out.
 * @param {Job} job
 */
export function readChoices({ regions, vertices }) {
  const given = new URLSearchParams(location.hash.slice(1));
  const choices = Object.entries(CHOICES).map(([name, [usual, read]]) => {
    const text = given.get(name);
    return [name, (text === null ? null : read(text)) ?? usual];
  });
  const chosen = Object.fromEntries(choices);
  if (!chosen.regions?.every((/** @type {number} */ id) => regions[id])) chosen.regions = null;
  if (!vertices[chosen.vertex]) chosen.vertex = null;
  if (!vertices[chosen.vertex]?.tasks[chosen.subtask]) chosen.subtask = null;
  return chosen;
}

/**
 * Back undoes the change, unless it `amends` the one before.
 * @param {Record<string, unknown>} changes
 * @param {boolean} amends
 */
export function changeChoices(changes, amends) {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(changes)) {
    if (value === CHOICES[name][0]) given.delete(name);
    else given.set(name, String(value));
  }
  if (`${given}` !== location.hash.slice(1)) history[amends ? "replaceState" : "pushState"](null, "", `#${given}`);
}
