// The form that writes a new memory or edits one.

import { whileBusy } from "../actions.js";
import { post } from "../api.js";
import { h } from "../dom.js";
import { go, here } from "../route.js";
import { toast } from "../toast.js";

const TYPES = ["project", "feedback", "user", "reference"];

const choice = (label, name, values, chosen) =>
  h("label", {}, label, h("select", { name }, values.map((value) => h("option", { selected: value === chosen }, value))));

const listed = (label, name, values, placeholder) =>
  h("label", {}, label, h("input", { name, value: (values ?? []).join("; "), placeholder }));

const items = (typed) => typed.split(";").map((item) => item.trim()).filter(Boolean);

/** `save(fields)` is given what has been entered. A failure leaves the form as it is. */
function form(record, choices, save, cancel) {
  const onsubmit = (event) => {
    event.preventDefault();
    const { tags, for_paths, for_commands, ...fields } = Object.fromEntries(new FormData(element));
    whileBusy(element, async () => {
      await save({ ...fields, text: element.text.value, tags: tags.split(",").map((tag) => tag.trim()).filter(Boolean),
        pin: element.pin.value === "yes", for_paths: items(for_paths), for_commands: items(for_commands) });
      dispatchEvent(new Event("changed"));
    });
  };
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
    if (event.key !== "Escape") return;
    event.preventDefault();
    if (element.text.value === element.text.defaultValue || confirm("Discard what you have typed?")) cancel();
  };
  const element = h("form.editor", { onsubmit, onkeydown },
    h("textarea", { name: "text", "aria-label": "Text", required: true, rows: 7, "data-focus": "on-open",
      placeholder: "One fact that stands alone, with its reason" }, record.text),
    h("div.fields", {}, choices,
      h("label", {}, "Tags", h("input", { name: "tags", value: record.tags.join(", "), placeholder: "Separated by commas" }))),
    h("div.fields", {}, choice("Pinned", "pin", ["no", "yes"], record.pinned ? "yes" : "no"),
      listed("For paths", "for_paths", record.for_paths, "*.sql; docs/"),
      listed("For commands", "for_commands", record.for_commands, "git push; npm publish")),
    h("div.buttons", {}, h("button.primary", {}, "Save"), h("button", { type: "button", onclick: cancel }, "Cancel")));
  return element;
}

export function editor(record, close) {
  const types = TYPES.filter((type) => record.level === "project" || type !== "project");
  // Only what was touched is sent, so that new tags do not rewrite the text or undo someone else's edit.
  const save = async ({ text, type, pin, ...lists }) => {
    const changes = {
      ...(text !== record.text.replace(/\r\n?/g, "\n") && { text }),
      ...(type !== record.type && { type }),
      ...(pin !== Boolean(record.pinned) && { pin }),
      ...Object.fromEntries(Object.entries(lists).filter(([name]) => element[name].value !== element[name].defaultValue)),
    };
    if (Object.keys(changes).length) await post("revise", { name: record.id, ...changes });
    close();
    toast("Saved.");
  };
  const element = form(record, choice("Type", "type", types, record.type), save, close);
  return element;
}

export function composer() {
  const save = async (fields) => {
    const type = fields.level === "global" && fields.type === "project" ? "user" : fields.type;
    const saved = await post("memorize", { ...fields, type });
    toast(saved.created ? "Memorized." : "That was known already, and is now stronger.");
    go(here({ open: saved.id }), { replace: true });
  };
  const choices = [choice("Type", "type", TYPES), choice("Level", "level", ["project", "global"])];
  return [h("h2.name", {}, "New memory"), form({ text: "", tags: [] }, choices, save, () => go(here({ open: null })))];
}
