//! Hugging Face's cache on this machine, shared with its other clients.

mod remote;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mm_model::Http;
use ring::digest::{SHA256, digest};

use self::remote::{Listed, Remote};
use crate::checkpoint::safetensors::{self, OPTIONAL, REQUIRED};
use crate::error::{Context, Error, ErrorKind, Result, unusable};
use crate::job::Job;
use crate::source::{Files, Repo, choose_weights};

#[derive(Clone)]
pub struct Hub {
    pub env: Arc<BTreeMap<String, String>>,
    pub http: Http,
}

impl Hub {
    /// The repository's files, if all that are needed are here.
    pub fn cached(&self, repo: &Repo) -> Option<Files> {
        let root = self.cache().ok()?.join(folder_name(repo));
        let commit = fs::read_to_string(root.join("refs/main")).ok()?;
        let files = Files::choose(&root.join("snapshots").join(commit.trim()), repo.tag.as_deref()).ok()?;
        let is_whole =
            is_gguf(&files.weights) || REQUIRED.iter().all(|name| files.folder.join(name).is_file());
        is_whole.then_some(files)
    }

    /// The repository's files, downloaded unless they are cached.
    pub fn fetch(&self, repo: &Repo, job: &Job) -> Result<Files> {
        if let Some(files) = self.cached(repo) {
            return Ok(files);
        }
        let is_on = |value: &str| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
        if self.variable("HF_HUB_OFFLINE").is_some_and(is_on) {
            return Err(Error::new(ErrorKind::NotFound, "it is not cached, and HF_HUB_OFFLINE is set"));
        }
        let _lock = job.lock(&self.cache()?.join(".locks").join(folder_name(repo)).join("mini-me.lock"))?;
        self.cached(repo).map_or_else(|| self.download(repo, job), Ok)
    }

    /// Where the quantised form of `files` is kept.
    pub fn prepared(&self, files: &Files) -> Result<PathBuf> {
        let assets = self.folder("HF_ASSETS_CACHE", "assets")?;
        let paths: Vec<_> = files.weights.iter().map(|path| path.as_os_str().as_encoded_bytes()).collect();
        let name = hex(&digest(&SHA256, &paths.concat()).as_ref()[..12]);
        Ok(assets.join("mini-me/weights/q8").join(name).with_extension("bin"))
    }

    fn download(&self, repo: &Repo, job: &Job) -> Result<Files> {
        let remote = Remote::new(self, repo, job)?;
        let (commit, listing) = remote.list()?;
        let names: Vec<_> = listing.iter().map(|file| file.path.clone()).collect();
        let weights = choose_weights(&names, repo.tag.as_deref())?;
        let has_settings = !is_gguf(&weights);
        if let Some(name) =
            REQUIRED.iter().find(|&&name| has_settings && !names.iter().any(|has| has == name))
        {
            return Err(unusable(format!("the repository has no {name}")));
        }
        let is_setting = |file: &&Listed| REQUIRED.iter().chain(&OPTIONAL).any(|name| *name == file.path);
        let small: Vec<_> = listing.iter().filter(|file| has_settings && is_setting(file)).collect();
        let large: Vec<_> = listing.iter().filter(|file| weights.contains(&file.path)).collect();

        let root = self.cache()?.join(folder_name(repo));
        let (snapshot, blobs, refs) =
            (root.join("snapshots").join(&commit), root.join("blobs"), root.join("refs"));
        for folder in [&snapshot, &blobs, &refs] {
            fs::create_dir_all(folder).at(folder)?;
        }
        let total = small.iter().chain(&large).fold(0u64, |total, file| total.saturating_add(file.size));
        let mut meter = job.meter("Downloading", total);
        let mut get = |file: &Listed| {
            let target = snapshot.join(&file.path);
            if target.is_file() {
                meter.advance(file.size);
                return Ok(());
            }
            let partial = blobs.join(format!("{}.partial", file.checksum()));
            remote.download(&commit, file, &partial, &mut meter)?;
            fs::rename(&partial, &target).at(&target)
        };
        small.into_iter().try_for_each(&mut get)?;
        if has_settings {
            // Refuses a model that cannot run before its gigabytes are fetched.
            safetensors::shape(&snapshot)?;
        }
        large.into_iter().try_for_each(get)?;
        fs::write(refs.join("main"), commit).at(&refs)?;
        Files::choose(&snapshot, repo.tag.as_deref())
    }

    fn cache(&self) -> Result<PathBuf> {
        self.folder("HF_HUB_CACHE", "hub")
    }

    /// The path that `variable` names, else `name` in Hugging Face's home.
    fn folder(&self, variable: &str, name: &str) -> Result<PathBuf> {
        let user = self.variable("HOME").or(self.variable("USERPROFILE")).map(Path::new);
        let path = |variable| {
            let value = self.variable(variable)?;
            Some(value.strip_prefix("~/").zip(user).map_or(value.into(), |(rest, user)| user.join(rest)))
        };
        let caches = path("XDG_CACHE_HOME").or(user.map(|user| user.join(".cache")));
        let home = path("HF_HOME").or(caches.map(|caches| caches.join("huggingface")));
        (path(variable).or(home.map(|home| home.join(name))))
            .ok_or_else(|| unusable("there is no folder to cache the model in; set HF_HOME or HOME"))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }
}

fn folder_name(repo: &Repo) -> String {
    format!("models--{}", repo.id.replace('/', "--"))
}

fn is_gguf(weights: &[impl AsRef<Path>]) -> bool {
    weights.iter().any(|file| file.as_ref().extension().is_some_and(|ending| ending == "gguf"))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
