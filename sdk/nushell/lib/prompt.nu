# What a prompt is made of.

use failure.nu [raise]
use rpc.nu [MESSAGE_LIMIT]

# How the first bytes of each format read in hexadecimal.
const SIGNATURES = [
    [mime_type, pattern];
    [image/png, '^89504E47']
    [image/jpeg, '^FFD8FF']
    [image/gif, '^474946383[79]61']
    [image/webp, '^52494646.{8}57454250']
    [application/pdf, '^255044462D']
]

# ACP's content blocks for a prompt, the pipeline's input and the files to attach.
export def to-blocks [prompt: any, input: any, attachments: list<string>]: nothing -> list<record> {
    let piped = match ($input | describe) {
        "nothing" | "string" => {text: $input}
        "binary" => {block: (embed $input "urn:minime:input")}
        _ => {text: ($input | to json --raw --serialize)}
    }
    # In `each {|question| minime run $question }` the prompt is the input too.
    let text = [$prompt $piped.text?] | compact --empty | uniq | str join "\n\n"
    let blocks = [
        (if $text != "" { {type: text, text: $text} })
        $piped.block?
        ...($attachments | each {|file| attach $file } | collect)
    ] | compact
    if ($blocks | is-empty) { raise {kind: usage, message: "the prompt is empty: give one, or pipe one in"} }
    $blocks
}

# The content is embedded, since the agent may be remote, or confined to another folder.
def attach [file: string]: nothing -> record {
    let path = $file | path expand
    if ($path | path type) != file { raise {kind: usage, message: $"cannot attach ($file): it is not a file"} }
    if (ls $path).0.size > $MESSAGE_LIMIT {
        raise {kind: limit, message: $"($file) is over the protocol's limit of 64 MiB"}
    }
    let location = $path | path split | skip 1 | each { url encode } | str join "/"
    embed (open --raw $path | into binary) $"file:///($location)"
}

def embed [content: binary, uri: string]: nothing -> record {
    let head = $content | first 12 | encode hex
    let mime_type = $SIGNATURES | where $head =~ $it.pattern | get --optional 0.mime_type
    if $mime_type != null and $mime_type starts-with image/ {
        return {type: image, mimeType: $mime_type, data: ($content | encode base64)}
    }
    let text = $content | decode utf-8
    let is_text = $mime_type == null and "\u{0}" not-in $text and ($text | into binary) == $content
    let body = if $is_text { {text: $text} } else { {mimeType: $mime_type, blob: ($content | encode base64)} }
    {type: resource, resource: {uri: $uri, ...($body | compact)}}
}
