import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/", "dist/", "**/.build/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" },
  },
];
