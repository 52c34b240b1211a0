/// <reference lib="esnext.disposable" />
import type * as File from "./lib/agent-file.js";

// Agents and sessions

/** One agent process, or one connection to a remote agent. While idle, it doesn't keep Node.js alive. */
export class Agent {
  private constructor();

  /** Starts `mm` on an agent that is defined here. */
  static start(options?: StartOptions): Promise<Agent>;
  /** Starts `mm` on an agent file. Any keys of an agent file among the options are added to it. */
  static start(file: string | URL, options?: StartOptions): Promise<Agent>;
  /** Starts any ACP agent, such as `["goose", "acp"]`. */
  static spawn(command: readonly string[], options?: SpawnOptions): Promise<Agent>;
  /** Connects to `mm -acp -listen`. Needs the package `ws`. */
  static connect(url: string | URL, options?: ConnectOptions): Promise<Agent>;

  /** Runs one turn in a fresh session that isn't saved. Calls may overlap, and share nothing. */
  run<S extends Schema | undefined = undefined>(
    prompt: Prompt,
    options?: RunOptions<S>,
  ): Promise<Reply<Infer<S>>>;
  /** The same as `run`, with the events as they happen. */
  stream<S extends Schema | undefined = undefined>(prompt: Prompt, options?: RunOptions<S>): Turn<Infer<S>>;

  /** Opens a conversation, which is saved. */
  newSession(options?: SessionOptions): Promise<Session>;
  /** Goes on with a saved conversation. Options aren't saved, so give them again. */
  resumeSession(id: string, options?: SessionOptions): Promise<Session>;
  /** The same as `resumeSession`, and fills the session's `history`. */
  loadSession(id: string, options?: SessionOptions): Promise<Session>;
  /** This agent's saved sessions, or those of one folder. */
  listSessions(filter?: { cwd?: string }): Promise<SavedSession[]>;
  deleteSession(id: string): Promise<void>;

  /** Cancels running turns, closes the sessions and waits for the process to end. Never fails. */
  close(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

/** One conversation. Its prompts run in the order given. */
export interface Session extends AsyncDisposable {
  readonly id: string;
  /** What had been said when `loadSession` opened it; otherwise empty. */
  readonly history: readonly Message[];
  run<S extends Schema | undefined = undefined>(
    prompt: Prompt,
    options?: RunOptions<S>,
  ): Promise<Reply<Infer<S>>>;
  stream<S extends Schema | undefined = undefined>(prompt: Prompt, options?: RunOptions<S>): Turn<Infer<S>>;
  /** Adds a message to the running turn. Resolves to false, having added nothing, if none is running. */
  steer(prompt: Prompt): Promise<boolean>;
  /** Cancels the running turn and those queued behind it. */
  cancel(): void;
  /** Cancels its turns and frees the session, which stays saved. */
  close(): Promise<void>;
}

export interface Message {
  role: "user" | "agent";
  text: string;
}

export interface SavedSession {
  id: string;
  cwd: string;
  title?: string;
  updatedAt?: Date;
}

export interface AgentOptions extends Definition {
  /** The folder that sessions work in unless they name another. By default, the program's. */
  cwd?: string;
  onPermission?: PermissionHandler;
  /** Gives up on starting. It has no effect afterwards. */
  signal?: AbortSignal;
}

export interface SpawnOptions extends AgentOptions {
  /** The process's whole environment; `process.env` by default. */
  processEnv?: Record<string, string | undefined>;
  /** Gets the process's stderr, which has its log and the progress of downloads. */
  onStderr?: (text: string) => void;
}

export interface StartOptions extends SpawnOptions {
  /** The `mm` to run. By default `MM_BIN`, then the copy in this package, then the one on `PATH`. */
  mm?: string;
}

export interface ConnectOptions extends AgentOptions {
  token?: string;
  /** A folder on the server; by default, the one that it serves. */
  cwd?: string;
  /** Certificates in PEM form to trust for `wss://`, in place of the system's. */
  ca?: string;
}

/** Keys of an agent file are added to the agent, for this session alone. */
export interface SessionOptions extends Definition {
  cwd?: string;
  /** Replaces the agent's handler. */
  onPermission?: PermissionHandler;
}

// Turns

/** Text, or a list of texts and attachments. */
export type Prompt = string | readonly (string | ContentBlock)[];

/** One of ACP's content blocks. */
export interface ContentBlock {
  type: string;
  [field: string]: unknown;
}

/** Reads a PNG, JPEG, GIF or WebP image for a prompt. */
export function image(source: string | URL | Uint8Array): Promise<ContentBlock>;
/** Reads a file for a prompt. */
export function file(path: string | URL): Promise<ContentBlock>;

export interface RunOptions<S extends Schema | undefined = Schema | undefined> {
  /** Asks for a typed answer. The reply's `output` then fits this schema, or the turn fails. */
  output?: S;
  /** Cancels the turn. */
  signal?: AbortSignal;
  /** Cancels the turn this long after the call. */
  timeoutMs?: number;
  /** The W3C trace for the agent to continue. */
  traceparent?: string;
}

/** A turn under way. It can be iterated once, and leaving the loop early cancels it. */
export interface Turn<Output = undefined> extends AsyncIterable<TurnEvent> {
  readonly result: Promise<Reply<Output>>;
  /** Ends this turn with the stop reason `cancelled`. Does nothing once it has ended. */
  cancel(): void;
}

export type TurnEvent =
  | { type: "text"; text: string }
  | { type: "thought"; text: string }
  | { type: "tool_call"; call: ToolCall }
  | { type: "tool_update"; call: ToolCall }
  /** Any other update, as it came. `kind` is its `sessionUpdate`. */
  | { type: "other"; kind: string; update: Record<string, unknown> };

export interface Reply<Output = undefined> {
  text: string;
  thoughts: string;
  /** Every call, those of called agents included, in the order in which they began. */
  toolCalls: ToolCall[];
  /** The calls that the handler refused, or that were refused for want of one. */
  refused: ToolCall[];
  stopReason: "end_turn" | "cancelled" | "max_tokens" | "max_turn_requests" | "refusal" | (string & {});
  /** Which limit or hook stopped the turn. */
  reason?: string;
  /** Absent if the agent doesn't report it. */
  usage?: Usage;
  output: Output;
}

export interface Usage {
  inputTokens: number;
  outputTokens: number;
  cachedTokens: number;
  totalTokens: number;
}

/** A tool call as it stood at one moment. */
export interface ToolCall {
  id: string;
  /** The tool's name; with an agent that gives none, the title. */
  name: string;
  title: string;
  kind: string;
  /** An integer beyond `Number.MAX_SAFE_INTEGER` is a BigInt, here as in all that the agent sends. */
  arguments: any;
  status: "pending" | "in_progress" | "completed" | "failed" | (string & {});
  /** The text of the result. `content` has all of it, diffs included, in ACP's form. */
  output: string;
  content: ContentBlock[];
  locations: { path: string; line?: number }[];
  /** The called agents through which this call was made, outermost first. */
  agents: string[];
  parentId?: string;
}

// Callbacks

export interface CallbackContext {
  sessionId: string;
  /** Aborts when the answer is no longer wanted. */
  signal: AbortSignal;
}

/** Decides on a call, with no time limit. An exception, or any other answer, refuses. */
export type PermissionHandler = (call: ToolCall, context: CallbackContext) => Decision | Promise<Decision>;

/** `"always"` also allows the same call for the rest of the session. A `reason` refuses, and tells the model why. */
export type Decision = boolean | "always" | { reason: string };

/** A function of this program that the model can call. */
export interface FunctionTool<Arguments = any> {
  name: string;
  description: string;
  parameters?: Schema;
  /** `false` runs it without asking the permission handler. */
  confirm?: boolean;
  /** Returns any JSON value, which may hold a BigInt, a Map or a Set. The model sees the message of an exception. */
  run(args: Arguments, context: CallbackContext & { callId: string }): unknown;
}

/** Defines a function tool, with the type of its arguments inferred from a Standard Schema. */
export function tool<S extends Schema = JsonSchema>(
  definition: FunctionTool<Infer<S>> & { parameters?: S },
): FunctionTool<Infer<S>>;

/** If a `pre_tool_use` or `user_prompt_submit` callback throws or times out, it blocks. */
export type HookCallback = (
  input: HookInput,
  context: CallbackContext,
) => HookOutput | void | Promise<HookOutput | void>;

export interface HookInput {
  hook_event_name: string;
  session_id: string;
  cwd: string;
  source?: "startup" | "resume";
  prompt?: string;
  tool_name?: string;
  tool_input?: any;
  tool_use_id?: string;
  tool_response?: any;
  is_error?: boolean;
  last_assistant_message?: string;
  stop_hook_active?: boolean;
  [field: string]: unknown;
}

export interface HookOutput {
  decision?: "block";
  reason?: string;
  /** `false` ends the turn with the stop reason `refusal`, and `stopReason` as the reply's `reason`. */
  continue?: boolean;
  stopReason?: string;
  hookSpecificOutput?: {
    permissionDecision?: "allow" | "ask" | "deny";
    permissionDecisionReason?: string;
    updatedInput?: Record<string, unknown>;
    additionalContext?: string;
  };
}

// Agents in code

/** The keys of an agent file, where a tool or a hook can also be a function. */
export interface Definition extends Omit<File.Agent, "tools" | "hooks" | "agents"> {
  tools?: readonly (File.BuiltIn | CommandTool | FunctionTool)[];
  hooks?: { [Event in keyof File.Hooks]?: readonly (HookCallback | Hook)[] };
  /** Agents that this one can call: a file, or a definition in place. */
  agents?: Record<string, string | Definition>;
}

export interface CommandTool extends Omit<File.Tool, "run" | "function" | "confirm"> {
  run: string;
}

export interface Hook extends Omit<File.Hook, "run" | "function"> {
  /** A callback, or a shell command. */
  run: HookCallback | string;
}

/** A JSON Schema, or a schema of a library such as Zod that implements Standard Schema and Standard JSON Schema. */
export type Schema = JsonSchema | StandardSchema;

export type JsonSchema = Record<string, unknown>;

/** The part of https://standardschema.dev that this client uses. */
export interface StandardSchema<Value = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Validation<Value> | Promise<Validation<Value>>;
    readonly jsonSchema: { readonly input: (options: { target: "draft-2020-12" }) => JsonSchema };
  };
}

type Validation<Value> =
  | { readonly value: Value; readonly issues?: undefined }
  | {
      readonly issues: readonly { message: string; path?: readonly (PropertyKey | { key: PropertyKey })[] }[];
    };

export type Infer<S> = S extends undefined ? undefined : S extends StandardSchema<infer Value> ? Value : any;

// Errors

export type ErrorKind =
  | "start"
  | "config"
  | "exited"
  | "model"
  | "protocol"
  | "output"
  | "unsupported"
  | "closed"
  | "reentrant"
  | "overflow"
  | "not_found"
  | "busy"
  | "store"
  | "mcp"
  | "forbidden"
  | "limit"
  | "request"
  | "shutting_down"
  | (string & {});

/** Every error of this client. The commonest kinds have a class of their own. */
export class MiniMeError extends Error {
  readonly kind: ErrorKind;
  /** What the failed turn had spent, if the agent said. */
  readonly usage?: Usage;
}

/** The agent could not be started or reached. */
export class StartError extends MiniMeError {}

/** The agent's file or definition is wrong. */
export class ConfigError extends MiniMeError {}

/** The agent ended, or the connection to it did. Every later call fails so too. */
export class ExitedError extends MiniMeError {
  readonly status?: number;
  readonly signal?: string;
  /** The last 8,192 characters. */
  readonly stderr: string;
}

/** The model failed. The message has the provider's words. */
export class ModelError extends MiniMeError {
  /** Such as `auth`, `rate_limit`, `connection` or `context_overflow`. */
  readonly reason: string;
  /** The HTTP status, if a server answered. */
  readonly status?: number;
}

/** The agent broke the protocol, or answered with an error of no known kind. */
export class ProtocolError extends MiniMeError {
  /** The JSON-RPC error code, if there was one. */
  readonly code?: number;
}

/** A typed answer was asked for, and there is none. */
export class OutputError extends MiniMeError {
  /** What the turn gave instead, such as the stop reason `cancelled`. */
  readonly reply?: Reply<unknown>;
}

export {};
