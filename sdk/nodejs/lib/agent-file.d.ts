// Generated from `mm -schema` by `make nodejs-types`.

/** A mini-me agent. */
export interface Agent {
  /** The agent's name. */
  name?: string;
  /** What a calling agent reads about this one. */
  description?: string;
  /** A name such as `ollama/qwen3:8b`, or a mapping. */
  model?: string | Model;
  /** The system prompt. */
  system?: string;
  /** Files whose text follows `system`. */
  system_files?: readonly string[];
  /** Folders of skills, each a folder with a SKILL.md. */
  skills?: readonly string[];
  /** Run calls that no rule covers without asking. */
  yolo?: boolean;
  /** Built-in tools by name, and tools of your own. */
  tools?: readonly (BuiltIn | Tool)[];
  /** MCP servers. The model sees their tools as `server__tool`. */
  mcp?: Record<string, McpServer>;
  /** Agents that this one can call: a file, or a definition in place. */
  agents?: Record<string, string | Agent>;
  /** Which calls run, ask or are refused. */
  permissions?: Permissions;
  /** Secret variables that tools, hooks and MCP servers may see. */
  env?: readonly string[];
  /** Commands that run at points in a session. */
  hooks?: Hooks;
  /** Confines `shell` and command tools. */
  sandbox?: Sandbox;
  /** What one turn may spend, called agents included. */
  limits?: Limits;
  /** Where sessions are saved: `sqlite`, `none` or a `postgres://` URL. */
  store?: string;
}

/** A model and how to reach it. */
export interface Model {
  /** With a provider's prefix, unless `base_url` is set. */
  name: string;
  /** The server, such as `http://localhost:8080/v1`. */
  base_url?: string;
  /** The server's API. */
  api?: Api;
  /** The key, usually as `${VARIABLE}`. */
  api_key?: string;
  /** Sampling temperature. */
  temperature?: number;
  /** The longest reply, in tokens. */
  max_tokens?: number;
  /** The model's context size, in tokens. */
  context?: number;
  /** How many requests may be under way at once. */
  concurrency?: number;
  /** Merged into each request's body. */
  extra?: Record<string, unknown>;
}

/** An API that models are served over. */
export type Api = "chat" | "anthropic" | "responses";

/** A tool that comes with mm. */
export type BuiltIn = "read_file" | "write_file" | "edit_file" | "list_files" | "search" | "shell";

/** A tool of your own: a command, or a function of the program that embeds the agent. */
export interface Tool {
  /** Up to 64 letters, digits, `_` and `-`. */
  name: string;
  /** Tells the model when to use it. */
  description?: string;
  /** A JSON Schema of `type: object` for the arguments. */
  parameters?: Record<string, unknown>;
  /** A shell command. Arguments arrive as `ARG_*` variables and as JSON on stdin. */
  run?: string;
  /** In code only, in place of `run`: the id by which the client knows its function. */
  function?: string;
  /** For a function: `false` runs it without asking, unless a rule or hook objects. */
  confirm?: boolean;
}

/** An MCP server: a `command` to start, or a `url`. */
export interface McpServer {
  /** The program, for a server on stdio. */
  command?: string;
  /** The program's arguments. */
  args?: readonly string[];
  /** Added to the program's environment. */
  env?: Record<string, string>;
  /** The address, for a server on Streamable HTTP. */
  url?: string;
  /** Sent with each HTTP request. */
  headers?: Record<string, string>;
  /** Go on without the server if it fails to start. */
  optional?: boolean;
  /** One server for all sessions, in place of one each. */
  shared?: boolean;
}

/** Rules: a tool's name or a glob, with a command or path pattern in brackets, as in `shell(git status*)`. */
export interface Permissions {
  /** These run without asking. */
  allow?: readonly string[];
  /** These ask, even under `yolo`. */
  ask?: readonly string[];
  /** These are refused. */
  deny?: readonly string[];
}

/** Hooks by event. Each list runs in order. */
export interface Hooks {
  /** Before a session's first turn. */
  session_start?: readonly Hook[];
  /** Before the model sees a prompt. Can block it. */
  user_prompt_submit?: readonly Hook[];
  /** Before a tool call. Can block, allow or change it. */
  pre_tool_use?: readonly Hook[];
  /** After a tool call. */
  post_tool_use?: readonly Hook[];
  /** When the model has answered. Can send it back to work. */
  stop?: readonly Hook[];
  /** When a session closes. */
  session_end?: readonly Hook[];
}

/** One hook. */
export interface Hook {
  /** For tool events: a glob of tool names, or several with `|` between. Without it, every tool. */
  match?: string;
  /** A shell command. It reads the event as JSON on stdin. */
  run?: string;
  /** In code only, in place of `run`: the id by which the client knows its callback. */
  function?: string;
  /** Seconds to wait for it; 60 by default. */
  timeout?: number;
}

/** What `shell` and command tools may do. */
export interface Sandbox {
  /** Where they may write, besides the session's folders. */
  write?: readonly string[];
  /** Whether they may open sockets; `false` by default. */
  network?: boolean;
}

/** What one turn may spend. */
export interface Limits {
  /** Model requests; 50 by default. */
  steps?: number;
  /** Input and output tokens, summed over the requests. */
  tokens?: number;
  /** Seconds, without the time spent waiting for a person. */
  seconds?: number;
}
