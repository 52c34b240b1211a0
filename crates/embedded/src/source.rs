//! What the name after `embedded/` points to, and which files there are the weights.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result, unusable};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    /// A folder, or a GGUF file.
    Local(PathBuf),
    Hub(Repo),
}

/// `owner/name`, or `owner/name:TAG` for the GGUF file whose name ends in that tag.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Repo {
    pub id: String,
    pub tag: Option<String>,
}

/// A model that is on this machine.
pub struct Files {
    pub folder: PathBuf,
    pub weights: Vec<PathBuf>,
}

impl Source {
    /// A path that exists wins over a repository of the same name.
    pub fn parse(name: &str, dir: &Path) -> Result<Self> {
        let path = dir.join(name);
        match (fs::canonicalize(&path), Repo::parse(name)) {
            (Ok(path), _) if !name.is_empty() => Ok(Self::Local(path)),
            (_, Some(repo)) => Ok(Self::Hub(repo)),
            _ => Err(unusable(format!(
                "embedded/{name} is not a Hugging Face repository (owner/name), and there is no model at {}",
                path.display()
            ))),
        }
    }
}

impl Repo {
    pub fn parse(name: &str) -> Option<Self> {
        let (id, tag) = name.split_once(':').map_or((name, None), |(id, tag)| (id, Some(tag)));
        let (owner, model) = id.split_once('/')?;
        let valid = [owner, model].into_iter().chain(tag).all(is_plain_name) && !model.ends_with(".gguf");
        valid.then(|| Self { id: id.to_owned(), tag: tag.map(str::to_owned) })
    }
}

/// Whether `name` is safe as one part of a path or a URL.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| first != '.')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

impl Files {
    /// A GGUF file, a folder that has one only, or any other folder as [`choose_weights`] reads it.
    pub fn local(path: &Path) -> Result<Self> {
        if let (true, Some(folder)) = (path.is_file(), path.parent()) {
            return Ok(Self { folder: folder.to_owned(), weights: vec![path.to_owned()] });
        }
        Self::choose(path, None).or_else(|error| {
            match Vec::from_iter(file_names(path)?.into_iter().filter(|name| name.ends_with(".gguf")))
                .as_slice()
            {
                [only] => Self::local(&path.join(only)),
                _ => Err(error),
            }
        })
    }

    pub fn choose(folder: &Path, tag: Option<&str>) -> Result<Self> {
        let weights = choose_weights(&file_names(folder)?, tag).at(folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            weights: weights.iter().map(|name| folder.join(name)).collect(),
        })
    }
}

fn file_names(folder: &Path) -> Result<Vec<String>> {
    let files = fs::read_dir(folder).at(folder)?.flatten().filter(|entry| entry.path().is_file());
    Ok(files.filter_map(|file| file.file_name().into_string().ok()).collect())
}

/// Which of the files `names` to run: the tagged GGUF, else safetensors, else the Q8_0 GGUF.
pub fn choose_weights(names: &[String], tag: Option<&str>) -> Result<Vec<String>> {
    if let (None, Some(shards)) = (tag, safetensors(names)) {
        return match shards.iter().find(|shard| !names.contains(shard)) {
            Some(missing) => Err(unusable(format!("{missing} is missing"))),
            None => Ok(shards),
        };
    }
    let ggufs: Vec<_> = names.iter().map(String::as_str).filter(|name| name.ends_with(".gguf")).collect();
    let ending = format!("{}.gguf", tag.unwrap_or("Q8_0").to_lowercase());
    let is_tagged = |name: &&str| {
        let name = name.to_lowercase();
        name.strip_suffix(&ending).is_some_and(|stem| !stem.ends_with(char::is_alphanumeric))
    };
    match ggufs.iter().copied().find(is_tagged) {
        Some(name) => Ok(vec![name.to_owned()]),
        None if ggufs.is_empty() => Err(unusable("there is no model.safetensors and no GGUF file")),
        None => Err(unusable(format!(
            "choose a GGUF file, by its path or as owner/name:TAG with the end of its name: {}",
            ggufs.join(", ")
        ))),
    }
}

/// The whole set that any safetensors file in `names` belongs to.
fn safetensors(names: &[String]) -> Option<Vec<String>> {
    if let Some(whole) = names.iter().find(|name| *name == "model.safetensors") {
        return Some(vec![whole.clone()]);
    }
    let count = names.iter().find_map(|name| {
        name.strip_prefix("model-")?.strip_suffix(".safetensors")?.split_once("-of-")?.1.parse::<u16>().ok()
    })?;
    Some((1..=count).map(|shard| format!("model-{shard:05}-of-{count:05}.safetensors")).collect())
}
