# MM_MODEL chooses the model, as in MM_MODEL=ollama/qwen3:8b. Without it, the embedded one runs.
system: You are a concise assistant.
tools: [list_files, read_file]
