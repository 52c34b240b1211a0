# MM_MODEL chooses the model, such as MM_MODEL=ollama/qwen3:8b.
system: You answer in few words.
tools: [list_files, read_file]
