// Numbers and times as the page shows them. Times are UTC, like the logs and the reports.

const NONE = "–";

const style = (options) => {
  const format = new Intl.NumberFormat("en", options);
  return (value) => (value === null || value === undefined ? NONE : format.format(value));
};

export const whole = style({ maximumFractionDigits: 0 });
export const compact = style({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = style({ style: "percent", maximumFractionDigits: 1, roundingMode: "floor" });
const cents = style({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const fractions = style({ minimumFractionDigits: 2, maximumFractionDigits: 6 });
const tenths = style({ maximumFractionDigits: 1 });

// Given the decimal string itself, a formatter rounds it exactly.
export const money = (decimal) => (Math.abs(decimal) < 10 ? fractions : cents)(decimal);
export const exact = style({ minimumFractionDigits: 2, maximumFractionDigits: 20 });
export const rate = (value) => (value < 10 ? tenths(value) : whole(value));
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const share = (part, all) => (all ? part / all : null);

export const day = (at) => new Date(at).toISOString().slice(0, 10);
export const clock = (at) => new Date(at).toISOString().slice(11, 19);
export const instant = (at) => `${day(at)} ${clock(at)}`;

export const DAY_MS = 86_400_000;

/** Each day of a span, both ends included. */
export function datesFrom(first, last) {
  const length = (Date.parse(last) - Date.parse(first)) / DAY_MS + 1;
  return Array.from({ length }, (_, index) => day(Date.parse(first) + index * DAY_MS));
}

export function duration(ms) {
  if (ms === null || ms === undefined) return NONE;
  for (const [unit, size] of [["days", 86_400_000], ["h", 3_600_000], ["min", 60_000]]) {
    if (ms >= 2 * size) return `${whole(ms / size)} ${unit}`;
  }
  return ms >= 1000 ? `${rate(ms / 1000)} s` : `${whole(ms)} ms`;
}
