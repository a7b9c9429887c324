function database() {
  const folder = join(process.env.XDG_DATA_HOME || join(homedir(), ".local", "share"), "opencode");
  const named = process.env.OPENCODE_DB || "opencode.db";
  return existing(join(folder, named)) ?? existing(named);
}

export const Mnemo = async ({ client, directory }) => {
  const sessions = new Map();
  const replies = new Map();
  let last = Promise.resolve();

  // OpenCode does not wait for its listeners, so the calls wait for each other.
  const send = (event, id, fields) => (last = last.then(() => hook(event, { ...sessions.get(id), ...fields })));

  async function open(id) {
    const parent = (await client.session.get({ path: { id } }).catch(() => ({}))).data?.parentID;
    const file = database();
    const own = parent ? { session_id: parent, agent_id: id } : { session_id: id };
    sessions.set(id, { ...own, cwd: directory, transcript_path: file && join(file, id) });
    // Nothing tells a new conversation from a resumed or forked one here, but its transcript tells mnemo.
    return send(parent ? "subagent" : "start", id, { source: "resume" });
  }

  const call = (tool, { filePath, oldString, newString, patchText, ...rest } = {}) => ({
    tool_name: tool,
    tool_input: { ...rest, path: filePath, old_string: oldString, new_string: newString, patch: patchText },
  });

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const opening = sessions.has(sessionID) ? "" : await open(sessionID);
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic && !part.ignored);
      const prompt = paragraphs(typed.map((part) => part.text));
      const text = paragraphs([opening, await send("prompt", sessionID, { prompt, turn_id: message.id })]);
      if (text && parts.length) {
        const id = `${parts.at(-1).id}m`; // Parts are read in the order of their ids.
        parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
      }
    },

    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      if (!sessions.has(sessionID) || typeof result?.output !== "string") return;
      const tool_response = tool === "bash" ? { output: result.output, exit_code: result.metadata?.exit } : {};
      const text = await send("tool", sessionID, { ...call(tool, args), tool_response });
      if (text) result.output += `\n\n${text}`;
    },

    event: async ({ event: { type, properties } }) => {
      const { sessionID, part } = properties ?? {};
      if (!sessions.has(sessionID)) return;
      if (type === "session.idle") {
        await send("reply", sessionID, { text: replies.get(sessionID) });
      } else if (type === "session.compacted") {
        await send("compact", sessionID);
      } else if (part?.type === "text" && part.time?.end) {
        replies.set(sessionID, part.text);
      } else if (part?.state?.status === "error" && !/^The user |aborted/.test(part.state.error)) {
        await send("failure", sessionID, { ...call(part.tool, part.state.input), error: part.state.error });
      }
    },

    dispose: async () => {
      for (const [id, session] of sessions) if (!session.agent_id) send("end", id);
      await last;
    },
  };
};
