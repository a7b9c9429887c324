// What `remember` finds for the words typed so far, and why. Looking here reinforces nothing.

import { post } from "../api.js";
import { h, prose } from "../dom.js";
import { count, percent, place } from "../format.js";
import { badge, empty, facts, heading, opener, when } from "../parts.js";
import { here, href } from "../route.js";

const NOTICEABLE = 0.01;
const SIGNALS = { keywords: "words", file_keywords: "the file's words", file_meaning: "the file's meaning", path: "the file's name",
  definition: "defines it", quoted: "quotes it", cited: "the file is named", size: "the file's size", role: "the kind of file",
  repeat: "the file is above", identifiers: "exact names", conversation: "the talk around it", time: "the date" };

function reasons(result) {
  if (result.via) return h("div.reasons", {}, "↳ Comes along with the result above");
  const signals = Object.entries(result.explain ?? {}).filter(([, share]) => Math.abs(share) >= NOTICEABLE);
  signals.sort(([, a], [, b]) => b - a);
  const segments = signals.filter(([, share]) => share > 0);
  const total = segments.reduce((sum, [, share]) => sum + share, 0);
  return h("div.reasons", {},
    h("strong", { title: "Score" }, percent(result.score)),
    h("span.shares", { "aria-hidden": "true" }, segments.map(([name, share]) =>
      h("i", { "data-signal": name, "--share": (share / total) * result.score }))),
    segments.slice(0, 4).map(([name, share]) =>
      h("span.signal", { "data-signal": name }, `${SIGNALS[name] ?? name.replaceAll("_", " ")} ${percent(share / total)}`)));
}

/** Words that start like one of the cue's are marked. */
function marked(text, cue) {
  const words = cue.match(/[\p{L}\p{N}_]{4,}/gu)?.slice(0, 30);
  if (!words) return prose(text);
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}])((?:${words.join("|")})[\\p{L}\\p{N}]*)`, "iu");
  const mark = (part) => part.split(pattern).map((piece, position) => (position % 2 ? h("mark", {}, piece) : piece));
  return prose(text).map((part) => (typeof part === "string" ? mark(part) : part));
}

function row(result, cue) {
  if (result.kind === "code") {
    return opener("a.row", { open: result.path, line: result.start_line },
      h("div.facts", {}, badge("code"), h("code", {}, place(result)), result.symbol),
      h("pre.snippet", {}, result.text), reasons(result));
  }
  if (result.kind === "commit") {
    return opener("a.row", { open: result.id }, h("div.text", {}, marked(result.text, cue)),
      h("div.facts", {}, badge("commit"), h("span", {}, result.author), when(result.time)), reasons(result));
  }
  const isTurn = result.kind === "episode";
  const about = isTurn
    ? [badge("conversation"), h("span", {}, result.speaker), when(result.time), result.request && h("span", {}, `Asked: ${result.request}`)]
    : [result.kind === "note" && badge("inbox"), result.later.length > 0 && badge("has a later memory", "warn"), facts(result)];
  return opener(result.via ? "a.row.brought" : "a.row", isTurn ? { open: result.episode, turn: result.turn } : { open: result.id },
    h("div.text", {}, marked(result.text, cue)), h("div.facts", {}, about), reasons(result));
}

export async function search(route, overview, signal) {
  const cue = route.q ?? "";
  const asked = { cue, limit: 20, budget: 8000, explain: true, reinforce: false, min_score: route.weak ? 0 : null };
  const replies = await Promise.all([
    post("remember", asked, signal),
    overview.sees_checkout ? post("search-code", { cue }, signal) : { results: [] },
  ]);
  const results = replies.flatMap((reply) => reply.results);
  const toggle = h("a.button", { href: href(here({ weak: route.weak ? null : "1" })) },
    route.weak ? "Hide weak matches" : "Show weak matches");
  return [
    heading("Search", `${count(results.length, "result")}, as an agent would find them`, toggle),
    results.length
      ? h("div.rows", {}, results.map((result) => row(result, cue)))
      : empty("Nothing matches well", "mnemo stays silent rather than guess. Try other words, or show the weak matches."),
  ];
}
