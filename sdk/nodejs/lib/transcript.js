// Turns ACP's updates into events, and keeps what a reply is made of.

/** @import { Message, Reply, ToolCall, TurnEvent } from "../minime.js" */
/** @import { Update } from "./connection.js" */

export class Transcript {
  #text = "";
  #thoughts = "";
  /** @type {Map<string, ToolCall>} */
  #calls = new Map();
  /** @type {Set<string>} */
  #refused = new Set();

  /**
   * @param {Update} update
   * @returns {TurnEvent}
   */
  add(update) {
    const kind = update.sessionUpdate;
    const text = textOf(update.content);
    if (kind === "agent_message_chunk" && text !== undefined) {
      this.#text += text;
      return { type: "text", text };
    }
    if (kind === "agent_thought_chunk" && text !== undefined) {
      this.#thoughts += text;
      return { type: "thought", text };
    }
    if (kind === "tool_call") return { type: "tool_call", call: this.updateCall(update) };
    if (kind === "tool_call_update") return { type: "tool_update", call: this.updateCall(update) };
    return { type: "other", kind, update };
  }

  /**
   * An update holds only the fields that changed. Each gives a new object, so that earlier events stay true.
   * @param {Record<string, any>} fields
   */
  updateCall({ toolCallId: id, name, title, kind, status, rawInput, content, locations, _meta }) {
    const before = this.#calls.get(id);
    const items = Array.isArray(content) ? content : (before?.content ?? []);
    /** @type {ToolCall} */
    const call = {
      id,
      name: name ?? before?.name ?? title ?? "",
      title: title ?? before?.title ?? "",
      kind: kind ?? before?.kind ?? "other",
      arguments: rawInput ?? before?.arguments,
      status: status ?? before?.status ?? "pending",
      output: items.flatMap((item) => textOf(item?.content) ?? []).join("\n"),
      content: items,
      locations: locations ?? before?.locations ?? [],
      agents: _meta?.mm?.agents ?? before?.agents ?? [],
      parentId: _meta?.mm?.parentToolCallId ?? before?.parentId,
    };
    this.#calls.set(id, call);
    return call;
  }

  /** @param {ToolCall} call */
  refuse(call) {
    this.#refused.add(call.id);
  }

  /**
   * @param {{ stopReason: string, _meta?: any }} response
   * @returns {Reply<unknown>}
   */
  reply({ stopReason, _meta }) {
    const toolCalls = [...this.#calls.values()];
    const refused = toolCalls.filter((call) => this.#refused.has(call.id));
    const { reason, usage, output } = _meta?.mm ?? {};
    return {
      text: this.#text,
      thoughts: this.#thoughts,
      toolCalls,
      refused,
      stopReason,
      reason,
      usage,
      output,
    };
  }
}

/**
 * The messages in a replayed conversation. Chunks in a row from one side are one message.
 * @param {Update[]} updates
 */
export function historyOf(updates) {
  /** @type {Message[]} */
  const messages = [];
  updates.forEach(({ sessionUpdate: kind, messageId, content }, index) => {
    if (kind !== "user_message_chunk" && kind !== "agent_message_chunk") return;
    const before = updates[index - 1];
    if (before?.sessionUpdate !== kind || before.messageId !== messageId) {
      messages.push({ role: kind === "user_message_chunk" ? "user" : "agent", text: "" });
    }
    messages[messages.length - 1].text += textOf(content) ?? "";
  });
  return messages;
}

/**
 * @param {any} block
 * @returns {string | undefined}
 */
function textOf(block) {
  return block?.type === "text" && typeof block.text === "string" ? block.text : undefined;
}
