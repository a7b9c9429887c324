// Calls to /api/v1, with this browser's token, in the project that the address names.

import { current } from "./route.js";
import { warn } from "./toast.js";

const TOKEN = "mnemo.token";
const OF_THE_COMMAND_LINE = /stdin|(?<![\w-])--[a-z]|`mnemo (?!serve)/;

export class ApiError extends Error {
  constructor({ code, message, hint }) {
    super(message);
    Object.assign(this, { code, hint: OF_THE_COMMAND_LINE.test(hint) ? "" : hint });
  }
}

export const hasToken = () => Boolean(localStorage.getItem(TOKEN));
export const setToken = (token) => localStorage.setItem(TOKEN, token);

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

const inProject = (fields) =>
  Object.fromEntries(Object.entries({ project: current().project, ...fields }).filter(([, value]) => value != null));

export const get = (verb, fields = {}, signal) => send(`${verb}?${new URLSearchParams(inProject(fields))}`, { signal });

export const post = (verb, fields = {}, signal) =>
  send(verb, { method: "POST", body: JSON.stringify(inProject(fields)), signal });
