# Agents, tools and schemas in code.

use ../lib/failure.nu [raise]

const JSON_TYPES = {
    string: string, int: integer, float: number, number: number, bool: boolean, record: object, list: array
}

# Make a definition for --define, with its keys checked and completed as you type.
#
# The flags are the keys of an agent file. The result is a plain record, and any such record will do as well.
@category minime
@example "An agent that reads files" {
    minime define --model ollama/qwen3:8b --tools [read_file]
} --result {model: "ollama/qwen3:8b", tools: [read_file]}
@example "A closure as a hook" {
    minime define --hooks {pre_tool_use: [{match: shell, run: {|input| {decision: block, reason: "Code freeze"} }}]}
}
export def define [
    --name: string # The agent's name
    --description: string # What a calling agent reads about this one
    --model: oneof<record, string> # A name such as ollama/qwen3:8b, or a record with name, base_url and more
    --system: string # The system prompt
    --system-files: list<string> # Files whose text follows it
    --skills: list<string> # Folders of skills
    --yolo # Run calls that no rule covers without asking
    --tools: list<any> # Built-in tools by name, command tools, and those of `minime tool`
    --mcp: record # MCP servers by name
    --agents: record # Agents that this one can call: a file or a definition, by name
    --permissions: record # Lists of rules: allow, ask and deny
    --pass-env: list<string> # The key `env`: secret variables that tools, hooks and MCP servers may see
    --hooks: record # By event, a list of closures, or of records: run, match and timeout
    --sandbox: record # Confines shell and command tools: write and network
    --limits: record # What one turn may spend: steps, tokens and seconds
    --store: string # Where sessions are saved: sqlite, none or a postgres:// URL
]: nothing -> record {
    {
        name: $name, description: $description, model: $model, system: $system, system_files: $system_files
        skills: $skills, yolo: (if $yolo { true }), tools: $tools, mcp: $mcp, agents: $agents
        permissions: $permissions, env: $pass_env, hooks: $hooks, sandbox: $sandbox, limits: $limits, store: $store
    } | compact
}

# Make a closure into a tool that the model can call.
#
# The closure gets the arguments, also as its input, and then {session_id, call_id}. The model sees its value as JSON,
# or the message of its error. Each call runs in a job of its own, which a cancel interrupts.
@category minime
@example "Look something up" {
    minime tool order_status "Look up an order." --parameters (minime schema {id: string}) {|order|
        open orders.csv | where id == $order.id
    }
}
export def tool [
    name: string # Up to 64 letters, digits, _ and -
    description: string # Tells the model when to use it
    body: closure # Does the work
    --parameters (-p): record # A JSON Schema of the arguments; see `minime schema`
    --no-confirm # Run it without asking the permission handler
]: nothing -> record {
    {name: $name, description: $description, parameters: $parameters, confirm: (if $no_confirm { false }), run: $body}
    | compact
}

# Make a JSON Schema from the shape of a value.
#
# A shape is a type's name (string, int, float, number, bool, record, list or any), a list that holds one shape, or a
# record of shapes. A field whose name ends in ? may be left out.
@category minime
@example "A list of whole numbers" { minime schema [int] } --result {type: array, items: {type: integer}}
@example "A record with an optional field" { minime schema {city: string, "people?": int} } --result {
    type: object
    properties: {city: {type: string}, people: {type: integer}}
    required: [city]
    additionalProperties: false
}
export def schema [
    shape: any # Such as {name: string, tags: [string]}
]: nothing -> record {
    match $shape {
        "any" => ({})
        [$item] => {type: array, items: (schema $item)}
        _ if $shape in ($JSON_TYPES | columns) => {type: ($JSON_TYPES | get $shape)}
        _ if ($shape | describe) starts-with record => {
            const OPTIONAL = '\?$'
            let fields = $shape | items {|key, field| [($key | str replace --regex $OPTIONAL "") (schema $field)] }
            {
                type: object
                properties: ($fields | into record)
                required: ($shape | columns | where $it !~ $OPTIONAL)
                additionalProperties: false
            }
        }
        _ => {
            let known = $"($JSON_TYPES | columns | str join ', '), any, a list of one shape, or a record of shapes"
            raise {kind: usage, message: $"($shape | to nuon --serialize) is not a shape: use ($known)"}
        }
    }
}
