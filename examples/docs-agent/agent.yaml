# Answers questions from the documents in the session's folder, through an MCP server.
name: docs
description: Answers questions about a project from its documentation.
system: |
  Answer from the documents only. Find the right file first, then read it.
  Name the file that each fact comes from. If the documents do not say, say so.
mcp:
  docs: {command: npx, args: [--yes, "@modelcontextprotocol/server-filesystem", .]}
permissions:
  allow: ["docs__read_*", "docs__list_*", docs__search_files, docs__directory_tree]
  deny: [docs__write_file, docs__edit_file, docs__move_file, docs__create_directory]
