//! The command line.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, CommandFactory, Parser};

const EXIT_CODES: &str = "Each flag takes one dash or two. With no prompt, mm opens a chat.

Exit codes: 1 the model or a server failed; 2 bad agent file or usage; 3 a limit was reached;
4 a call was refused because nobody could be asked; 5 a hook or the model refused to go on.";

/// Runs an LLM agent from a file, in the terminal or over the Agent Client Protocol.
#[derive(Parser)]
#[command(name = "mm", version, after_help = EXIT_CODES)]
#[command(group(ArgGroup::new("mode").conflicts_with_all(["prompt", "json", "output", "resume"])))]
pub struct Args {
    /// Answer this and exit. Piped input joins it
    pub prompt: Vec<String>,
    /// The agent file
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Replace the file's model
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// Run matching calls without asking, as in 'shell(git status*)'; may be repeated
    #[arg(long, value_name = "RULE")]
    pub allow: Vec<String>,
    /// Print the whole reply as JSON
    #[arg(long)]
    pub json: bool,
    /// Ask for an answer that fits a JSON Schema, given as text or as a file
    #[arg(long, value_name = "SCHEMA")]
    pub output: Option<String>,
    /// Go on with a saved session
    #[arg(long, value_name = "ID")]
    pub resume: Option<String>,
    /// Save the model's replies, to replay with -model script/FILE
    #[arg(long, value_name = "FILE", conflicts_with_all = ["check", "sessions", "pull", "schema"])]
    pub record: Option<PathBuf>,
    /// Serve the Agent Client Protocol on stdin and stdout
    #[arg(long, group = "mode")]
    pub acp: bool,
    /// With -acp: serve over WebSocket, on a loopback port or on HOST:PORT. The token is MM_TOKEN
    #[arg(long, value_name = "ADDR", requires = "acp", requires = "config")]
    pub listen: Option<String>,
    /// With -listen: let browser pages of this origin connect; may be repeated
    #[arg(long, value_name = "URL", requires = "listen")]
    pub origin: Vec<String>,
    /// With -listen: the most connections at once
    #[arg(long, value_name = "N", default_value_t = 4096)]
    pub max_connections: u32,
    /// With -listen: the most open sessions
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    pub max_sessions: u32,
    /// With -listen or -connect: seconds between pings. A peer that is silent for three is dropped
    #[arg(long, value_name = "SECONDS", default_value = "20")]
    ping: NonZero<u16>,
    /// With -acp: bridge stdin and stdout to a remote mm. The token is MM_TOKEN
    #[arg(long, value_name = "URL", requires = "acp", conflicts_with_all = ["listen", "config", "model", "allow", "record"])]
    pub connect: Option<String>,
    /// Check the agent file
    #[arg(long, group = "mode", requires = "config")]
    pub check: bool,
    /// List the agent's saved sessions
    #[arg(long, group = "mode")]
    pub sessions: bool,
    /// Download and prepare the agent's embedded models
    #[arg(long, group = "mode")]
    pub pull: bool,
    /// Print the JSON Schema of agent files
    #[arg(long, group = "mode")]
    pub schema: bool,
    /// Print a shell's completion script
    #[arg(long, group = "mode", value_name = "SHELL")]
    pub completions: Option<clap_complete::Shell>,
}

impl Args {
    /// Exits on a usage error.
    pub fn from_process() -> Self {
        let mut flags_ended = false;
        Self::parse_from(std::env::args_os().map(|arg| {
            flags_ended |= arg == "--";
            if flags_ended { arg } else { with_two_dashes(arg) }
        }))
    }

    pub fn ping(&self) -> Duration {
        Duration::from_secs(self.ping.get().into())
    }

    pub fn print_completions(shell: clap_complete::Shell) {
        clap_complete::generate(shell, &mut Self::command(), "mm", &mut std::io::stdout());
    }
}

/// `-config` becomes `--config`. So does a misspelt flag, for which clap then names the nearest.
fn with_two_dashes(arg: OsString) -> OsString {
    let name = arg.to_str().and_then(|arg| arg.strip_prefix('-')?.split('=').next());
    match name {
        Some(name)
            if name.len() > 1
                && !name.starts_with('-')
                && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-') =>
        {
            [OsString::from("-"), arg].into_iter().collect()
        }
        _ => arg,
    }
}
