# Print the answer as it is written.
use ../minime.nu

for event in (minime stream "Explain recursion in three sentences." --config ($env.FILE_PWD | path join agent.yaml)) {
    if $event.type == text { print --no-newline $event.text }
}
print ""
