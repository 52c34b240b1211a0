description: Runs the tests and explains any failure.
system: Run `make test`. Report what passed and, for each failure, its cause. Mend nothing.
tools: [shell, read_file]
yolo: true
sandbox: {write: [/tmp], network: false}
limits: {steps: 20}
