let session = {};
const opened = new Set();

function about(snapshot) {
  const data = process.env.CLINE_DATA_DIR || join(process.env.CLINE_DIR || join(homedir(), ".cline"), "data");
  const id = session.id ?? snapshot.conversationId;
  const file = join(process.env.CLINE_SESSION_DATA_DIR || join(data, "sessions"), id, `${id}.messages.json`);
  const agent_id = snapshot.parentAgentId ? snapshot.agentId : undefined;
  return { session_id: id, agent_id, cwd: session.cwd, turn_id: snapshot.runId, transcript_path: existing(file) };
}

function typed(message) {
  const text = paragraphs(message.content.map((part) => part.text));
  return text.replace(/^<user_input[^>]*>|<\/user_input>$/g, "");
}

/** One of Cline's calls may read several files or run several commands. */
function calls(tool, input, output) {
  const results = [output].flat();
  const failure = (result) => (result?.success === false ? paragraphs([result.result, result.error]) : undefined);
  if (tool === "run_commands") return results.map((it) => ({ tool_input: { command: it?.query }, error: failure(it) }));
  const { old_text, new_text, ...rest } = typeof input === "string" ? { input } : input;
  const inputs = input.files ?? [{ ...rest, old_string: old_text, new_string: new_text }];
  return inputs.map((tool_input, at) => ({ tool_input, error: failure(results[at]) }));
}

const context = (texts) => (texts.some(Boolean) ? { appendContext: paragraphs(texts) } : undefined);

export default {
  name: "mnemo",
  manifest: { capabilities: ["hooks"] },

  setup(_api, host) {
    session = { id: host.session?.sessionId, cwd: host.cwd ?? host.workspaceInfo?.rootPath ?? process.cwd() };
  },

  hooks: {
    async beforeRun({ snapshot }) {
      const fields = about(snapshot);
      const texts = [];
      if (!opened.has(snapshot.agentId)) {
        opened.add(snapshot.agentId);
        texts.push(await hook(fields.agent_id ? "subagent" : "start", { ...fields, source: "resume" }));
      }
      const message = snapshot.messages.findLast((it) => it.role === "user" && it.metadata?.userRunSpan !== 0);
      if (message) texts.push(await hook("prompt", { ...fields, prompt: typed(message) }));
      return context(texts);
    },

    async afterTool({ snapshot, toolCall: { toolName, input }, result }) {
      if (!input || !["read_files", "run_commands", "editor", "apply_patch"].includes(toolName)) return;
      const each = calls(toolName, input, result.output).slice(0, 8);
      return context(await Promise.all(each.map((it) => hook("tool", { ...about(snapshot), tool_name: toolName, ...it }))));
    },

    async afterRun({ snapshot, result }) {
      await hook("reply", { ...about(snapshot), text: result.outputText });
    },
  },
};
