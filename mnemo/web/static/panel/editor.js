// The form that writes a new memory or edits one. Every keystroke is kept as a draft.

import { whileBusy } from "../actions.js";
import { get, post } from "../api.js";
import { h, prose, put } from "../dom.js";
import { draftOf } from "../drafts.js";
import { current, go, here } from "../route.js";
import { toast } from "../toast.js";

const TYPES = ["project", "feedback", "user", "reference"];
const LISTS = { tags: ",", for_paths: ";", for_commands: ";" };

const choice = (label, name, values) => h("label", {}, label, h("select", { name }, values.map((value) => h("option", {}, value))));
const entry = (label, name, placeholder) => h("label", {}, label, h("input", { name, placeholder }));

/** A record as the form's fields, which are all strings. */
const typed = (record) => ({
  text: record.text.replace(/\r\n?/g, "\n"),
  type: record.type,
  pin: record.pinned ? "yes" : "no",
  ...Object.fromEntries(Object.entries(LISTS).map(([name, mark]) => [name, (record[name] ?? []).join(`${mark} `)])),
});

const meant = (name, value) =>
  name in LISTS ? value.split(LISTS[name]).map((item) => item.trim()).filter(Boolean) : name === "pin" ? value === "yes" : value;

/** `save(changes)` is given the fields that differ from the record's. A failure leaves the form as it is. */
function form(draft, record, choices, save, leave) {
  const kept = draft.read();
  const started = kept?.started ?? { ...typed(record), version: record.version };
  const entered = () => Object.fromEntries([...element.elements].filter(({ name }) => name).map(({ name, value }) => [name, value]));
  const changes = () => Object.entries(entered()).filter(([name, value]) => value !== (started[name] ?? "project"));
  const oninput = () => (changes().length ? draft.write({ ...entered(), started }) : draft.drop());
  const cancel = () => {
    if (changes().length && !confirm("Discard what you have typed?")) return;
    draft.drop();
    leave();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    if (!element.text.value.trim()) return toast("Write the memory first.", { tone: "error" });
    whileBusy(element, async () => {
      await save(Object.fromEntries(changes().map(([name, value]) => [name, meant(name, value)])), started);
      draft.drop();
      dispatchEvent(new Event("changed"));
    });
  };
  const onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
    if (event.key !== "Escape") return;
    event.preventDefault();
    cancel();
  };
  const element = h("form.editor", { onsubmit, onkeydown, oninput },
    h("textarea", { name: "text", "aria-label": "Text", rows: 7, "data-focus": true,
      placeholder: "One fact that stands alone, with its reason" }),
    h("div.fields", {}, choices, entry("Tags", "tags", "Separated by commas")),
    h("div.fields", {}, choice("Pinned", "pin", ["no", "yes"]),
      entry("For paths", "for_paths", "*.sql; docs/"), entry("For commands", "for_commands", "git push; npm publish")),
    h("div.buttons", {}, h("button.primary", {}, "Save"), h("button", { type: "button", onclick: cancel }, "Cancel")));
  for (const field of element.elements) if (field.name) field.value = (kept ?? started)[field.name] ?? field.value;
  return element;
}

/** Goes there unless the person has moved on while the write was under way. */
function leaving() {
  const from = location.hash;
  return (changes) => from === location.hash && go(here(changes), { replace: true });
}

export function editor(record) {
  const types = TYPES.filter((type) => record.level === "project" || type !== "project");
  const named = { project: current().project, name: record.id };
  const theirs = h("div");

  async function write({ text, ...others }, if_version) {
    if (record.unconfirmed) {
      const { id } = await post("approve", { ...named, text, if_version });
      return Object.keys(others).length ? post("revise", { ...named, name: id, ...others }) : { id };
    }
    return text || Object.keys(others).length ? post("revise", { ...named, text, ...others, if_version }) : record;
  }

  async function save(changes, started) {
    const leave = leaving();
    try {
      const { id } = await write(changes, started.version);
      toast(record.unconfirmed ? "Saved and approved." : "Saved.");
      leave({ open: id });
    } catch (error) {
      if (error.code !== "outdated") throw error;
      const now = await get("show", named);
      started.version = now.version;
      put(theirs, h("div.theirs", { role: "alert" },
        h("h3", {}, "Changed while you were editing"), h("div.whole", {}, prose(now.text)),
        h("p.aside", {}, "Your text is below. Work this in, and save again.")));
      throw Object.assign(error, { message: "Not saved: someone else has changed this memory.", hint: "" });
    }
  }

  const close = () => (go(here({ edit: null }), { replace: true }), dispatchEvent(new Event("changed")));
  return [theirs, form(draftOf(record.id), record, choice("Type", "type", types), save, close)];
}

export function composer(overview) {
  const { project } = current();
  async function save({ level = "project", type = "project", ...fields }) {
    const leave = leaving();
    const isGlobal = level === "global";
    let saved = await post("memorize", { project, ...fields, level: isGlobal ? level : "project",
      type: isGlobal && type === "project" ? "user" : type });
    toast(saved.created ? "Memorized." : "That was known already, and is now stronger.");
    if (level === "shared") saved = await post("share", { project, name: saved.id });
    leave({ open: saved.id });
  }
  const levels = ["project", "global", ...(overview.sees_checkout ? ["shared"] : [])];
  const choices = [choice("Type", "type", TYPES), choice("Level", "level", levels)];
  const blank = { text: "", type: "project" };
  return [h("h2.name", {}, "New memory"), form(draftOf("new"), blank, choices, save, () => go(here({ open: null })))];
}
