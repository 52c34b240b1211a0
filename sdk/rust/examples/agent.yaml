# With no `model` here, MM_MODEL chooses it: for example, MM_MODEL=ollama/qwen3:8b.
system: You are a concise assistant.
tools: [list_files, read_file]
