//! Text to a checked agent definition, and its JSON Schema.
//!
//! A file or a JSON value is parsed into the [`format`] types, then resolved into a [`Definition`]: variables
//! expanded, named files read, called agents loaded. Definitions can be [merged](Definition::merge), and are
//! [checked](Definition::check) once whole.

mod check;
mod definition;
mod error;
pub mod format;
mod parse;
mod resolve;
mod rule;
mod short;
mod skill;
mod variables;

pub use definition::{Definition, HookEvent, Located};
pub use error::{Error, Place, suggestion};
pub use rule::{Rule, Verdict};
pub use skill::Skill;

/// Environment variables, as a value.
pub type Env = std::collections::BTreeMap<String, String>;

/// The tool through which a model loads a skill.
pub const SKILL_TOOL: &str = "skill";
/// The tool through which a model gives a typed answer.
pub const ANSWER_TOOL: &str = "final_answer";

/// The JSON Schema of an agent file.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(format::Agent).to_value()
}
