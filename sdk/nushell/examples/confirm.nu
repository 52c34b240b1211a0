# Decide which tool calls may run.
use ../minime.nu

minime run "List the files under the path ." --config ($env.FILE_PWD | path join agent.yaml) --on-permission {|call|
    print $"The model asks for ($call.name) ($call.arguments | to json --raw)"
    if $call.name == list_files { true } else { {reason: "Only file names may be seen."} }
}
