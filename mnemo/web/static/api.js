// Calls to /api/v1, with this browser's token and chosen project.

import { warn } from "./toast.js";

const TOKEN = "mnemo.token";
const PROJECT = "mnemo.project";

export class ApiError extends Error {
  constructor({ code, message, hint }) {
    super(message);
    Object.assign(this, { code, hint });
  }
}

export const hasToken = () => Boolean(localStorage.getItem(TOKEN));
export const chooseProject = (id) => sessionStorage.setItem(PROJECT, id);

export function setToken(token) {
  localStorage.setItem(TOKEN, token);
  chooseProject("");
}

async function send(path, options) {
  const headers = { Authorization: `Bearer ${localStorage.getItem(TOKEN)}`, "Content-Type": "application/json" };
  const reply = await fetch(`api/v1/${path}`, { ...options, headers })
    .then((response) => response.json())
    .catch((error) => {
      if (error.name === "AbortError") throw error;
      throw new ApiError({ message: "The server does not answer.", hint: "Is `mnemo serve` still running?" });
    });
  if (reply.error?.code === "unauthorized") dispatchEvent(new Event("signed-out"));
  if (!reply.ok) throw new ApiError(reply.error);
  reply.warnings.forEach(warn);
  return reply.data;
}

function inProject(fields) {
  const project = sessionStorage.getItem(PROJECT);
  return project ? { project, ...fields } : fields;
}

export const get = (verb, fields = {}, signal) => send(`${verb}?${new URLSearchParams(inProject(fields))}`, { signal });

export const post = (verb, fields = {}, signal) =>
  send(verb, { method: "POST", body: JSON.stringify(inProject(fields)), signal });
