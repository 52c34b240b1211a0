//! The `shell` tool and command tools.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::PAGE_BYTES;
use crate::process::Capture;
use crate::turn::Frame;

const DEFAULT_SHELL_SECONDS: f64 = 120.0;
const COMMAND_TOOL_LIMIT: Duration = Duration::from_secs(600);
/// Linux refuses a longer argument or variable.
const MAX_EXEC_BYTES: usize = 120 << 10;
const UNFIT: &str = "holds a NUL or is over the limit of 120 KiB";

impl Frame<'_> {
    pub(super) async fn run_shell(&self, script: &str, seconds: Option<f64>) -> Result<String, String> {
        if !fits_exec(script) {
            return Err(format!("Not run: the command {UNFIT}"));
        }
        // One pipe for both outputs keeps them in the order that they were written.
        let mut command =
            self.shell_command(&format!("exec 2>&1; {script}"), self.turn.session.workspace.cwd());
        self.confine(&mut command)?;
        let limit = Duration::try_from_secs_f64(seconds.unwrap_or(DEFAULT_SHELL_SECONDS)).ok();
        let ran = self.execute(command, "", PAGE_BYTES, limit).await?;
        let output = format!("{}{}", ran.stdout, ran.stderr);
        if ran.succeeded() { Ok(output) } else { Err(format!("{}\n{output}", ran.ending())) }
    }

    /// The arguments reach the script as variables and on stdin, and are never part of its text.
    pub(super) async fn run_command_tool(
        &self,
        run: &str,
        agent_dir: &Path,
        schema: &Value,
        arguments: &Value,
    ) -> Result<String, String> {
        let mut command = self.own_command(run, agent_dir);
        let declared = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        let mut owners: BTreeMap<_, _> = declared.map(|name| (variable_for(name), name)).collect();
        for (name, value) in arguments.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            let variable = variable_for(name);
            // Otherwise `File` could carry a value past the schema and the hooks that check `file`.
            let owner = *owners.entry(variable.clone()).or_insert(name);
            if owner != name {
                return Err(format!("Not run: `{name}` would set {variable}, which belongs to `{owner}`"));
            }
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            if fits_exec(&text) {
                command.env(variable, text);
            } else if run.contains(&variable) {
                return Err(format!("Not run: `{name}` {UNFIT}"));
            }
        }
        self.confine(&mut command)?;
        let ran =
            self.execute(command, &format!("{arguments}\n"), PAGE_BYTES, Some(COMMAND_TOOL_LIMIT)).await?;
        if ran.succeeded() {
            return Ok(ran.stdout);
        }
        let mut both = Capture::new(PAGE_BYTES);
        both.read(format!("{}\n{}{}", ran.ending(), ran.stderr, ran.stdout).as_bytes()).await;
        Err(both.into_text())
    }
}

fn variable_for(argument: &str) -> String {
    format!("ARG_{}", argument.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

fn fits_exec(text: &str) -> bool {
    text.len() <= MAX_EXEC_BYTES && !text.contains('\0')
}
