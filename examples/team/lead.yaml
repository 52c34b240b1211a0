# A lead with two specialists. Its rules bind them too, so it lists what they may do unasked.
name: lead
system: |
  You lead a change to this repository. Ask the researcher where things are, make the edits yourself,
  then have the tester check them. Independent questions can go out together.
tools: [read_file, edit_file, write_file]
agents:
  researcher: researcher.yaml
  tester: tester.yaml
permissions:
  allow: [researcher, tester, read_file, list_files, search, "shell(make test*)", "shell(git diff)"]
  deny: ["read_file(.env*)", "shell(git push*)"]
limits: {steps: 120}
