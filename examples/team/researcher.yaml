description: Finds where and how something is done in the repository. Changes nothing.
system: Answer with file paths, line numbers and the few lines that matter.
tools: [read_file, list_files, search]
yolo: true
limits: {steps: 20}
