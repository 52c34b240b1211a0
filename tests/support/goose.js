/** The variables that point goose at a loopback model, with no keyring, telemetry or request of its own. */
export const gooseEnv = (origin, model) => ({
  GOOSE_PROVIDER: "openai",
  GOOSE_MODEL: model,
  OPENAI_HOST: origin,
  OPENAI_BASE_URL: `${origin}/v1`,
  OPENAI_API_KEY: "none",
  GOOSE_MODE: "auto",
  GOOSE_CONTEXT_LIMIT: "1000000",
  GOOSE_DISABLE_KEYRING: "1",
  GOOSE_TELEMETRY_OFF: "1",
  GOOSE_DISABLE_SESSION_NAMING: "true",
});
