//! Skills: folders with a SKILL.md, whose front matter says when to load the rest.

use std::fs;
use std::path::{Path, PathBuf};

use crate::parse::{parse, read_text};
use crate::{Error, Place};

/// One skill.
#[derive(Clone)]
pub struct Skill {
    /// What the model asks for it by.
    pub name: String,
    /// When it helps.
    pub description: String,
    /// The text after the front matter.
    pub instructions: String,
    /// Its folder, which may hold more files.
    pub dir: PathBuf,
}

/// The skill in `dir`, or else those in its subfolders.
pub(crate) fn find(dir: &Path, place: &Place) -> Result<Vec<Skill>, Error> {
    let unreadable = |error| place.error(format!("cannot read {}: {error}", dir.display()));
    let mut dirs = vec![dir.to_owned()];
    if !dir.join("SKILL.md").exists() {
        let entries = fs::read_dir(dir).map_err(unreadable)?;
        dirs =
            entries.flatten().map(|entry| entry.path()).filter(|dir| dir.join("SKILL.md").exists()).collect();
        dirs.sort();
    }
    if dirs.is_empty() {
        return Err(place.error(format!("no SKILL.md in {} or its subfolders", dir.display())));
    }
    dirs.into_iter().map(|dir| read(dir, place)).collect()
}

fn read(dir: PathBuf, place: &Place) -> Result<Skill, Error> {
    let path = dir.join("SKILL.md");
    let text = read_text(&path).map_err(|error| place.error(format!("{}: {error}", path.display())))?;
    let (front, instructions) =
        text.split_once("\n---").filter(|_| text.starts_with("---")).ok_or_else(|| {
            place.error(format!(
                "{} must start with `name` and `description` between two `---`",
                path.display()
            ))
        })?;
    let field =
        |key| value_of(key, front).transpose().map_err(|e| place.error(format!("{}: {e}", path.display())));
    let name = field("name")?.unwrap_or_else(|| dir.file_name().unwrap_or_default().to_string_lossy().into());
    let missing = || place.error(format!("{}: the key `description` is missing", path.display()));
    let description = field("description")?.ok_or_else(missing)?;
    Ok(Skill { name, description, instructions: instructions.trim().into(), dir })
}

/// Published front matter is often not quite YAML, as in `description: Use when: asked`. So other keys are not read,
/// and a value with no quotes is taken as it stands.
fn value_of(key: &str, front: &str) -> Option<Result<String, Error>> {
    let mut lines = front.split_once(&format!("\n{key}:"))?.1.split_inclusive('\n');
    let first = lines.next();
    let value: String =
        first.into_iter().chain(lines.take_while(|line| line.starts_with(char::is_whitespace))).collect();
    Some(match value.trim_start().chars().next()? {
        '"' | '\'' | '|' | '>' => parse(&value, &Place::in_code(Path::new("")).at(key)),
        _ => Ok(value.split_whitespace().take_while(|word| *word != "#").collect::<Vec<_>>().join(" ")),
    })
}
