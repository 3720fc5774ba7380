// Numbers and times as people read them.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
/** The last millisecond that a `Date` can hold. The watermark at the end of input is beyond it. */
const LAST_DATE = 8.64e15;

export const integer = (value) => value.toLocaleString("en");
// A figure that is not known is NaN.
export const rate = (perSecond) => (isNaN(perSecond) ? "–" : COMPACT.format(perSecond < 0.05 ? 0 : perSecond));
export const percent = (share) => (isNaN(share) ? "–" : `${Math.round(share * 100)}%`);
export const count = (value, noun) => `${integer(value)} ${noun}${value === 1 ? "" : "s"}`;

export const sum = (items, figure) => items.reduce((total, item) => total + figure(item), 0);
export const highest = (items, figure) => items.reduce((most, item) => Math.max(most, figure(item)), 0);
export const lowest = (values) => (values.length ? values.reduce((a, b) => Math.min(a, b)) : null);

/** For names, in which `tm-2` comes before `tm-10`. */
export const compareNames = new Intl.Collator("en", { numeric: true }).compare;

/** A vertex's name, without the middle of a long chain. The graph has all of it. */
export function chainEnds(name) {
  const operators = name.split(" -> ");
  return operators.length > 3 ? `${operators[0]} -> … -> ${operators.at(-1)}` : name;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return power ? `${(size / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : `${size} B`;
}

/** To the second. */
export function age(millis) {
  const seconds = Math.floor(Math.max(millis, 0) / 1000);
  const [days, hours, minutes] = [86400, 3600, 60].map((unit) => Math.floor(seconds / unit));
  if (days) return `${integer(days)} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

export function duration(millis) {
  if (millis < 1000) return `${Math.max(Math.round(millis), 0)} ms`;
  return millis < 10_000 ? `${Math.round(millis / 100) / 10} s` : age(millis);
}

/** In the browser's time zone, with the date unless that is the date of `now`. */
export function clock(time, now) {
  const [day, timeOfDay] = new Date(time).toLocaleString("sv").split(" ");
  return day === new Date(now).toLocaleDateString("sv") ? timeOfDay : `${day} ${timeOfDay}`;
}

export function watermark(time, now) {
  if (time === null || time < -LAST_DATE) return "–";
  return time > LAST_DATE ? "end of input" : clock(time, now);
}

export const watermarkLag = (time, now) =>
  time === null || Math.abs(time) > LAST_DATE ? null : duration(now - time);

/** Sorted ids as `regions 0–3, 7`. */
export function regionList(ids) {
  const SHOWN_RUNS = 5;
  const runs = [];
  for (const id of ids) {
    if (runs.at(-1)?.[1] === id - 1) runs.at(-1)[1] = id;
    else runs.push([id, id]);
  }
  const shown = runs
    .slice(0, SHOWN_RUNS)
    .map(([first, last]) => (first === last ? first : `${first}–${last}`));
  return `region${ids.length === 1 ? "" : "s"} ${shown.join(", ")}${runs.length > SHOWN_RUNS ? ", …" : ""}`;
}
