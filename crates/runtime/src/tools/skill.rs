//! The tool that loads skills. Until it is called, a skill costs the model one line.

use std::path::Path;

use cap_std::fs::Dir;
use mm_agent_file::{Located, SKILL_TOOL, Skill};
use mm_model::Part;
use serde_json::{Value, json};

use super::{Action, Outcome, Tool, blocking, reading};
use crate::turn::Frame;
use crate::workspace::real_path;

impl Tool {
    pub fn skill(skills: &[Located<Skill>]) -> Self {
        let list: String =
            skills.iter().map(|skill| format!("\n- {}: {}", skill.name, skill.description.trim())).collect();
        let names: Vec<_> = skills.iter().map(|skill| &skill.name).collect();
        let properties = json!({
            "name": {"type": "string", "enum": names},
            "file": {"type": "string", "description": "A file that the skill's instructions mention"},
            "offset": {"type": "integer", "minimum": 1, "description": "The file's first line to read"},
        });
        let parameters = json!({"type": "object", "properties": properties, "required": ["name"]});
        let description = format!("Load a skill's instructions before you do a task that it covers.{list}");
        Self::new(SKILL_TOOL, &description, parameters, Action::Skill)
    }
}

impl Frame<'_> {
    pub(super) async fn load_skill(&self, arguments: &Value) -> Outcome {
        let skill =
            self.agent.definition.skills.iter().find(|skill| arguments["name"] == skill.name.as_str());
        let skill = skill.ok_or("There is no such skill")?;
        let Some(file) = arguments["file"].as_str().filter(|file| !file.is_empty()) else {
            return Ok(vec![Part::Text(format!(
                "{}\n\n[This skill's folder: {}]",
                skill.instructions,
                skill.dir.display()
            ))]);
        };
        let dir = skill.dir.clone();
        let path = Path::new(file).strip_prefix(&dir).unwrap_or(file.as_ref()).to_owned();
        let first = arguments["offset"].as_u64().unwrap_or(1) as usize;
        // This tool runs unasked, so it must show nothing that `read_file` would not.
        let real = real_path(&dir.join(&path)).map_err(|error| format!("{file}: {error}"))?;
        let is_guarded =
            |frame: &&Frame| frame.agent.rules.hides("search", &real, &dir, &self.turn.session.workspace);
        let is_dotted = real.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if is_dotted || self.lineage().iter().any(is_guarded) {
            return Err(format!("Refused: {file} is a hidden file, or one that a rule guards"));
        }
        let read = blocking(move || {
            reading::read(&Dir::open_ambient_dir(dir, cap_std::ambient_authority())?, &path, first, None)
        });
        read.await.map(|part| vec![part]).map_err(|error| format!("{file}: {error}"))
    }
}
