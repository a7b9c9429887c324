"""Transcripts in each host's shape, written for tests."""

import json
import sys
from itertools import count

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

compress = zstd.compress
WHEN = "2026-03-01T10:00:00.000Z"
_ids = count(1)


def lines(rows):
    return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows).encode()


def save(path, rows):
    """Appends, as the hosts do."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(lines(rows))
    return path


def claude(kind, content, session="s1", cwd="/gone/shop", **more):
    message = {"role": kind, "content": content}
    row = {"type": kind, "uuid": f"u{next(_ids)}", "sessionId": session, "timestamp": WHEN, "cwd": str(cwd)}
    return {**row, "gitBranch": "main", "isSidechain": False, "message": message, **more}


def codex(kind, **payload):
    return {"timestamp": WHEN, "type": kind, "payload": payload}


def codex_item(kind, text):
    part = {"type": "text" if kind == "UserMessage" else "Text", "text": text}
    return codex("event_msg", type="item_completed", item={"type": kind, "id": "item-1", "content": [part]})


def gemini(kind, content, id=None, **more):
    return {"id": id or f"g{next(_ids)}", "timestamp": WHEN, "type": kind, "content": content, **more}


def gemini_header(session="s1", kind="main"):
    return {"sessionId": session, "projectHash": "ab12", "startTime": WHEN, "kind": kind}


def copilot(kind, agentId=None, **data):
    return {"id": f"c{next(_ids)}", "timestamp": WHEN, "type": kind, "data": data, "agentId": agentId}


def qwen(kind, part, session="s1", cwd="/gone/shop", **more):
    row = {"uuid": f"q{next(_ids)}", "sessionId": session, "timestamp": WHEN, "type": kind, "cwd": str(cwd)}
    return {**row, "message": {"parts": [part]}, **more}


def opencode(role, *parts, **more):
    created = 1_772_359_200_000 + next(_ids)
    time = {"created": created, **({"completed": created} if role == "assistant" else {})}
    texts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"info": {"role": role, "time": time, **more}, "parts": texts}


def cline(role, part):
    return {"id": f"l{next(_ids)}", "role": role, "content": [part], "ts": 1_772_359_200_000}


def exchange(host, prompt, answer, output="tool output", session="s1", cwd="/gone/shop"):
    """A prompt, a tool's output and an answer."""
    result = {"type": "tool_result", "tool_use_id": "t1", "content": output}
    return {
        "claude": [
            claude("user", prompt, session, cwd),
            claude(
                "assistant", [{"type": "tool_use", "id": "t1", "name": "Bash", "input": {}}], session, cwd
            ),
            claude("user", [result], session, cwd, toolUseResult={"stdout": output}),
            claude("assistant", [{"type": "text", "text": answer}], session, cwd),
        ],
        "codex": [
            codex("session_meta", id=session, cwd=str(cwd), git={"branch": "main"}, source="cli"),
            codex(
                "response_item", type="message", role="user", content=[{"type": "input_text", "text": output}]
            ),
            codex_item("UserMessage", prompt),
            codex("event_msg", type="item_completed", item={"type": "CommandExecution", "stdout": output}),
            codex_item("AgentMessage", answer),
        ],
        "gemini": [
            gemini_header(session),
            gemini("user", [{"text": prompt}]),
            gemini("user", [{"functionResponse": {"response": {"output": output}}}, {"text": output}]),
            gemini("gemini", answer, toolCalls=[{"result": output}]),
        ],
        "cursor": [
            {"role": "user", "message": {"content": f"{output}\n<user_query>\n{prompt}\n</user_query>"}},
            {"role": "assistant", "message": {"content": [{"type": "text", "text": answer}, result]}},
        ],
        "copilot": [
            copilot("session.start", sessionId=session, context={"cwd": str(cwd), "branch": "main"}),
            copilot("user.message", content=prompt, transformedContent=f"{output} {prompt}"),
            copilot("tool.execution_complete", result={"content": output}),
            copilot("assistant.message", content=answer),
        ],
        "opencode": [
            {
                "info": {"id": session, "directory": str(cwd)},
                "messages": [
                    opencode("user", prompt, {"type": "text", "text": output, "synthetic": True}),
                    opencode("assistant", {"type": "tool", "state": {"output": output}}, answer),
                ],
            }
        ],
        "qwen": [
            qwen("user", {"text": prompt}, session, cwd),
            qwen("user", {"text": output}, session, cwd, provenance="system"),
            qwen("tool_result", {"functionResponse": {"response": {"output": output}}}, session, cwd),
            qwen("assistant", {"text": answer}, session, cwd),
        ],
        "cline": [
            {
                "sessionId": session,
                "messages": [
                    cline("user", {"type": "text", "text": f'<user_input mode="act">{prompt}</user_input>'}),
                    cline("user", {"type": "text", "text": f"[SYSTEM] {output}"}),
                    cline("user", result),
                    cline("assistant", {"type": "text", "text": answer}),
                ],
            }
        ],
    }[host]
