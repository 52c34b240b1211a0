# The examples name this file from the root of the repository. It has no `model`, so MM_MODEL chooses one.
system: Answer in few words.
tools: [list_files, read_file]
