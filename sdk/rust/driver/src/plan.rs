//! The steps of a plan. `conformance/README.md` defines them.

use std::path::PathBuf;

use minime::{Definition, HookEvent};
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Deserialize)]
pub struct Step {
    pub id: u64,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum Action {
    Start(Box<Start>),
    Open(Open),
    Run(Ask),
    Stream(Stream),
    Cancel,
    Steer { session: String, prompt: String },
    List,
    Delete { session: String },
    Close { session: Option<String> },
    Parallel { branches: Vec<Vec<Step>> },
    Sh { command: String },
    Exit,
}

#[derive(Clone, Deserialize)]
pub struct Start {
    pub file: Option<PathBuf>,
    #[serde(default)]
    pub definition: Definition,
    pub command: Option<Vec<String>>,
    pub url: Option<String>,
    #[serde(default)]
    pub token: String,
    pub cwd: Option<PathBuf>,
    pub mm: Option<PathBuf>,
    #[serde(flatten)]
    pub callbacks: Callbacks,
}

#[derive(Clone, Deserialize)]
pub struct Open {
    pub session: String,
    pub how: How,
    pub cwd: Option<PathBuf>,
    pub system: Option<String>,
    #[serde(flatten)]
    pub callbacks: Callbacks,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum How {
    New,
    Resume,
    Load,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Ask {
    pub prompt: String,
    pub session: Option<String>,
    pub images: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
    pub output: Option<Value>,
    pub timeout: Option<f64>,
    pub traceparent: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Stream {
    #[serde(flatten)]
    pub ask: Ask,
    pub on: Option<String>,
    pub steps: Vec<Step>,
    pub leave: bool,
    pub record: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Callbacks {
    pub permission: Option<Box<Callback>>,
    pub functions: Vec<Function>,
    pub hooks: Vec<Hook>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Callback {
    pub id: u64,
    pub steps: Vec<Step>,
    pub on_cancel: Option<Vec<Step>>,
    pub throw: Option<String>,
    pub answer: Value,
}

#[derive(Clone, Deserialize)]
pub struct Function {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    pub confirm: Option<bool>,
    pub agent: Option<String>,
    #[serde(flatten)]
    pub callback: Callback,
}

#[derive(Clone, Deserialize)]
pub struct Hook {
    pub event: HookEvent,
    pub r#match: Option<String>,
    pub timeout: Option<f64>,
    #[serde(flatten)]
    pub callback: Callback,
}
