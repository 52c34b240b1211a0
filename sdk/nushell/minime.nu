# Use an LLM agent from Nushell.
#
#     use minime.nu
#     open notes.txt | minime run "Summarise" --config agent.yaml
#
# `minime start` keeps an agent running, and `minime session new` keeps a conversation.

export use commands/agents.nu *
export use commands/definitions.nu *
export use commands/helpers.nu *
export use commands/sessions.nu *
export use commands/turns.nu *
