use std::path::{Path, PathBuf};
use std::time::Duration;

use minime::{Agent, Definition, Process, Start};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A file that cargo built beside this test.
pub fn built(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name)
}

pub fn mm() -> PathBuf {
    std::env::var_os("MM_BIN").map_or_else(|| built("mm"), PathBuf::from)
}

pub fn call(name: &str, arguments: Value) -> Value {
    json!({"calls": [{"name": name, "arguments": arguments}]})
}

/// Fails a test that would otherwise hang.
pub async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.unwrap()
}

/// A folder with a model's script, which is also the agent's home.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new(script: Value) -> Self {
        let scratch = Self(TempDir::new().unwrap());
        scratch.write("script.yaml", script.to_string());
        scratch
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    /// The whole environment of a process under test.
    pub fn env(&self) -> [(&str, String); 4] {
        [
            ("PATH", std::env::var("PATH").unwrap()),
            ("MM_BIN", mm().display().to_string()),
            ("MM_HOME", self.dir().join("home").display().to_string()),
            ("MM_MODEL", format!("script/{}", self.dir().join("script.yaml").display())),
        ]
    }

    pub fn start(&self, definition: Definition) -> Start<Process> {
        self.confine(Agent::start(definition).mm(mm()))
    }

    pub fn confine(&self, start: Start<Process>) -> Start<Process> {
        self.env()
            .into_iter()
            .fold(start.cwd(self.dir()).env_clear(), |start, (name, value)| start.env(name, value))
    }
}
