import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

/** The text to inject for one event. Whatever fails, the agent goes on without it. */
function hook(event, fields) {
  return new Promise((resolve) => {
    const options = { env: { ...process.env, ...VARIABLES }, timeout: 10_000, windowsHide: true };
    const child = execFile(COMMAND[0], COMMAND.slice(1), options, (_error, printed) => resolve(printed));
    child.stdin.on("error", () => {});
    child.stdin.end(JSON.stringify({ hook_event_name: event, ...fields }));
  })
    .then((printed) => JSON.parse(printed).additionalContext ?? "")
    .catch(() => "");
}

const existing = (path) => (existsSync(path) ? path : undefined);
const paragraphs = (texts) => texts.filter(Boolean).join("\n\n");
