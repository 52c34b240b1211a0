// From a handler's answer to one of the options that the agent offered.
import { messageOf, warn } from "./errors.js";

/** @import { CallbackContext, Decision, PermissionHandler, ToolCall } from "../minime.js" */

export const CANCELLED = { outcome: { outcome: "cancelled" } };

/**
 * Stands in for a missing handler.
 * @returns {PermissionHandler}
 */
export function refuseAndWarnOnce() {
  let warned = false;
  return (call) => {
    if (!warned) {
      const mend = "pass onPermission, or allow it in the agent's permissions";
      warn(`a call of ${JSON.stringify(call.name)} was refused because nobody could be asked: ${mend}`);
    }
    warned = true;
    return false;
  };
}

/**
 * Asks the handler, and fails closed.
 * @param {PermissionHandler} handler
 * @param {ToolCall} call
 * @param {CallbackContext} context
 * @returns {Promise<Decision>}
 */
export async function decide(handler, call, context) {
  try {
    const answer = await handler(call, context);
    if (answer === true || answer === "always") return answer;
    return typeof answer === "object" && typeof answer?.reason === "string"
      ? { reason: answer.reason }
      : false;
  } catch (error) {
    if (!context.signal.aborted) warn(`onPermission failed, so the call was refused: ${messageOf(error)}`);
    return false;
  }
}

/**
 * Never picks an option that allows more than the decision does.
 * @param {Decision} decision
 * @param {{ optionId: string, kind: string }[]} options
 */
export function toOutcome(decision, options) {
  const pick = (/** @type {string} */ kind) => options.find((option) => option.kind === kind);
  let option;
  if (decision === "always") option = pick("allow_always") ?? pick("allow_once");
  else if (decision === true) option = pick("allow_once");
  else option = pick("reject_once") ?? pick("reject_always");

  if (!option) return CANCELLED;
  const _meta = typeof decision === "object" ? { mm: decision } : undefined;
  return { outcome: { outcome: "selected", optionId: option.optionId }, _meta };
}
