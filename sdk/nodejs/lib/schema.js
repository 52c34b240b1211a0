// A schema is JSON Schema, or that of a library which follows https://standardschema.dev.

/** @import { JsonSchema, Schema, StandardSchema } from "../minime.js" */

/**
 * @param {unknown} schema
 * @returns {schema is StandardSchema}
 */
const isStandard = (schema) => "~standard" in Object(schema);

/**
 * What `z.toJSONSchema` gives is a Standard Schema too, but a plain object, and can be part of a JSON Schema.
 * @param {unknown} value
 */
const isBareField = (value) => isStandard(value) && Object.getPrototypeOf(value) !== Object.prototype;

/**
 * @param {Schema} schema
 * @returns {JsonSchema}
 */
export function toJsonSchema(schema) {
  if (!isStandard(schema)) {
    // As JSON Schema, `{ id: z.string() }` would allow anything.
    if (typeof schema === "object" && !Object.values(schema).some(isBareField)) return schema;
    throw new TypeError("a schema is JSON Schema, or one schema of a library, such as z.object({ ... })");
  }
  const { jsonSchema } = schema["~standard"];
  if (!jsonSchema) {
    throw new TypeError(
      "this schema doesn't implement Standard JSON Schema: update its library, or pass JSON Schema",
    );
  }
  // The model writes the schema's input. Some providers refuse the key $schema.
  return { ...jsonSchema.input({ target: "draft-2020-12" }), $schema: undefined };
}

/**
 * Applies a library's defaults, refinements and transforms. The runtime has checked the JSON Schema already.
 * @param {Schema | undefined} schema
 * @param {unknown} value
 */
export async function parse(schema, value) {
  if (!schema || !isStandard(schema)) return value;
  const result = await schema["~standard"].validate(value);
  if (!result.issues) return result.value;
  const described = result.issues.map(({ message, path = [] }) => {
    const keys = path.map((segment) => String(typeof segment === "object" ? segment.key : segment));
    return keys.length > 0 ? `${keys.join(".")}: ${message}` : message;
  });
  throw new Error(described.join("; "));
}
