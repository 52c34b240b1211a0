// The Node.js client of mini-me. minime.d.ts documents it.
export { Agent } from "./lib/agent.js";
export { tool } from "./lib/definition.js";
export {
  ConfigError,
  ExitedError,
  MiniMeError,
  ModelError,
  OutputError,
  ProtocolError,
  StartError,
} from "./lib/errors.js";
export { file, image } from "./lib/prompt.js";
