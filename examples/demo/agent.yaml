# Runs inside mm: no server and no key. Nothing is allowed in advance, so the program is asked.
name: demo
model:
  name: embedded/HuggingFaceTB/SmolLM2-1.7B-Instruct
  temperature: 0
  max_tokens: 200
system: You are a concise assistant.
tools: [read_file, list_files]
limits: {steps: 5}
