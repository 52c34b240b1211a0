//! Skills: folders with a SKILL.md, whose front matter says when to load the rest.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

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

#[derive(Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: String,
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
    let FrontMatter { name, description } = parse(front, &Place::in_file(&path, &dir, front.into()))?;
    let name = name.unwrap_or_else(|| dir.file_name().unwrap_or_default().to_string_lossy().into());
    Ok(Skill { name, description, instructions: instructions.trim().into(), dir })
}
