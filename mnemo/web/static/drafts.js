// What has been typed and not saved. It stays in this browser, with its user and project, until it is saved or discarded.

import { current } from "./route.js";

const PREFIX = "mnemo.draft ";
let user;

export const keepDraftsOf = (name) => (user = name);

/** `subject` is a memory's id, "new", or a level's note. The project is the one that is shown now. */
export function draftOf(subject) {
  const key = PREFIX + JSON.stringify([user, current().project, subject]);
  const changed = () => dispatchEvent(new Event("drafted"));
  return {
    read: () => JSON.parse(localStorage.getItem(key)),
    write: (fields) => (localStorage.setItem(key, JSON.stringify(fields)), changed()),
    drop: () => (localStorage.removeItem(key), changed()),
  };
}

const keys = () => Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));

export function drafts() {
  return keys().flatMap((key) => {
    const [owner, project, subject] = JSON.parse(key.slice(PREFIX.length));
    return owner === user ? [{ project, subject, text: JSON.parse(localStorage.getItem(key)).text }] : [];
  });
}

export const dropDrafts = () => keys().forEach((key) => localStorage.removeItem(key));
