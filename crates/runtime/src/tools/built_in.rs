//! The six tools that come with mm.

use mm_agent_file::format::BuiltIn;
use mm_model::Part;
use serde_json::{Value, json};

use super::{Action, Outcome, Tool};
use crate::permissions::Subject;
use crate::turn::Frame;

impl Tool {
    pub fn built_in(tool: BuiltIn) -> Self {
        let text = |description| json!({"type": "string", "description": description});
        let count = |description| json!({"type": "integer", "minimum": 1, "description": description});
        let path = text("The file's path");
        let folder = text("A relative path; \".\" is the working folder");
        let glob = text("Only files that match, such as *.rs");
        let (description, properties, required): (_, _, &[_]) = match tool {
            BuiltIn::ReadFile => (
                "Read a text file or an image.",
                json!({"path": path, "offset": count("The first line to read"), "limit": count("How many lines")}),
                &["path"],
            ),
            BuiltIn::WriteFile => (
                "Create or replace a file.",
                json!({"path": path, "content": text("The whole new text")}),
                &["path", "content"],
            ),
            BuiltIn::EditFile => (
                "Replace one piece of text in a file.",
                json!({"path": path, "old": text("Text that occurs exactly once"), "new": text("Its replacement")}),
                &["path", "old", "new"],
            ),
            BuiltIn::ListFiles => (
                "List the files under a folder, except ignored ones.",
                json!({"path": folder, "glob": glob}),
                &[],
            ),
            BuiltIn::Search => (
                "Find the lines in files that match a pattern.",
                json!({"pattern": text("A regular expression"), "path": folder, "glob": glob}),
                &["pattern"],
            ),
            BuiltIn::Shell => (
                "Run a command with POSIX sh in the working folder.",
                json!({"command": text("The command"),
                       "timeout": {"type": "number", "exclusiveMinimum": 0, "description": "Seconds; 120 by default"}}),
                &["command"],
            ),
        };
        let parameters = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        Self::new(tool.name(), description, parameters, Action::BuiltIn(tool))
    }
}

impl Frame<'_> {
    pub(super) async fn run_built_in(&self, tool: BuiltIn, arguments: &Value, subject: &Subject) -> Outcome {
        let text = |key: &str| arguments[key].as_str().unwrap_or_default();
        let count = |key: &str| arguments[key].as_f64().map(|count| count as usize);
        let Subject::Path(path) = subject else {
            return Ok(vec![Part::Text(
                self.run_shell(text("command"), arguments["timeout"].as_f64()).await?,
            )]);
        };
        // A question can stay open for long, and what was judged is what must be touched.
        if self.turn.session.workspace.resolve(text("path"))? != *path {
            return Err(format!("Not run: {} now leads somewhere else", text("path")));
        }
        let done = match tool {
            BuiltIn::ReadFile => self.read_file(path, count("offset").unwrap_or(1), count("limit")).await,
            BuiltIn::WriteFile if text("path").ends_with('/') => {
                Err(std::io::Error::other("this names a folder"))
            }
            BuiltIn::WriteFile => self.write_file(path, text("content")).await.map(Part::Text),
            BuiltIn::EditFile => self.edit_file(path, text("old"), text("new")).await.map(Part::Text),
            _ => self.walk(tool, path, text("glob"), text("pattern")).await.map(Part::Text),
        };
        let named = arguments["path"].as_str().unwrap_or(".");
        done.map(|part| vec![part]).map_err(|error| format!("{named}: {error}"))
    }
}
