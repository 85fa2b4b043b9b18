// Judges what deserves an operator's attention.

/** @import { Budget, Disk, Status } from "./status.js" */
import { bytes, percent, several, words } from "./format.js";
import { share, sum } from "./numbers.js";

/** @typedef {{tone: "warning" | "bad", text: string, section: string}} Trouble */

/** @param {Disk} disk */
export const isFilling = ({ free, size }) => size > 0 && free < 0.1 * size;

/** These are meant to be full. */
const caches = ["cache_memory", "open_files"];

/** @param {Budget} budget */
export const isTight = ({ name, used, limit }) => share(used, limit) >= 0.9 && !caches.includes(name);

/**
 * @param {Status} status
 * @param {import("./history.js").History} history
 * @returns {Trouble[]} the worst first
 */
export function troubles(status, history) {
  /** @type {Trouble[]} */
  const found = [];
  if (!status.serving) found.push({ tone: "bad", section: "throughput", text: "It is not accepting connections" });
  for (const { path, problem } of status.disks.filter((disk) => disk.problem)) {
    found.push({ tone: "bad", section: "disks", text: `${path}: ${problem}` });
  }
  for (const { path, free } of status.disks.filter((disk) => !disk.problem && isFilling(disk))) {
    found.push({ tone: "warning", section: "disks", text: `${path} has only ${bytes(free)} free` });
  }
  for (const { name, used, limit } of status.budgets.filter(isTight)) {
    found.push({ tone: "warning", section: "budgets", text: `The budget for ${words(name)} is ${percent(used / limit)} used` });
  }
  for (const reason of Object.keys(status.failures)) {
    const lately = sum(history.last(60_000).map(({ failures }) => failures.get(reason) ?? 0));
    if (lately > 0) {
      found.push({ tone: "warning", section: "errors", text: `${several(lately, "new failure")}: ${words(reason)}` });
    }
  }
  return found;
}
