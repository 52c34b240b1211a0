// Prints lib/agent-file.d.ts from `mm -schema`. `make nodejs-types` saves it, and `make test-nodejs` compares.
import { execFileSync } from "node:child_process";
import { format, resolveConfig } from "prettier";
import { mmBin, ROOT } from "../../../tests/support/scratch.js";

const { $defs, ...root } = JSON.parse(execFileSync(mmBin(), ["-schema"], { encoding: "utf8" }));
const comment = ({ description }) => (description ? `/** ${description.replaceAll("\n", " ")} */\n` : "");

/** An optional key is left out rather than set to null, so null is dropped from the types. */
function typeOf(schema) {
  const union = (types) => types.filter((type) => type !== "null").join(" | ");
  if (schema.$ref) return schema.$ref === "#" ? "Agent" : schema.$ref.replace("#/$defs/", "");
  if (schema.enum) return union(schema.enum.map((value) => JSON.stringify(value)));
  if (schema.anyOf ?? schema.oneOf) return union((schema.anyOf ?? schema.oneOf).map(typeOf));
  if (Array.isArray(schema.type)) return union(schema.type.map((type) => typeOf({ ...schema, type })));
  if (schema.type === "array") return `readonly (${typeOf(schema.items)})[]`;
  if (schema.type === "integer") return "number";
  if (schema.type !== "object") return schema.type ?? "unknown";
  if (!schema.properties) return `Record<string, ${typeOf(schema.additionalProperties ?? {})}>`;
  const fields = Object.entries(schema.properties).map(
    ([key, field]) =>
      `${comment(field)}${key}${schema.required?.includes(key) ? "" : "?"}: ${typeOf(field)};`,
  );
  return `{\n${fields.join("\n")}\n}`;
}

const declarations = Object.entries({ Agent: root, ...$defs }).map(
  ([name, schema]) =>
    `${comment(schema)}export ${schema.properties ? `interface ${name}` : `type ${name} =`} ${typeOf(schema)}`,
);
const source = ["// Generated from `mm -schema` by `make nodejs-types`.", ...declarations].join("\n\n");
const style = await resolveConfig(`${ROOT}/package.json`);
process.stdout.write(await format(source, { ...style, parser: "typescript" }));
