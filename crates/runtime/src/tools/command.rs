//! The `shell` tool and command tools.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::PAGE_BYTES;
use crate::turn::Frame;

const DEFAULT_SHELL_SECONDS: f64 = 120.0;
const COMMAND_TOOL_LIMIT: Duration = Duration::from_secs(600);
/// Linux refuses a longer variable.
const MAX_VARIABLE_BYTES: usize = 120 << 10;

impl Frame<'_> {
    pub(super) async fn run_shell(&self, script: &str, seconds: Option<f64>) -> Result<String, String> {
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
        arguments: &Value,
    ) -> Result<String, String> {
        let mut command = self.own_command(run, agent_dir);
        let mut variables = BTreeSet::new();
        for (name, value) in arguments.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            let variable = format!(
                "ARG_{}",
                name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            );
            // Otherwise `FILE` could pass a value that the schema and the hooks checked `file` for.
            if !variables.insert(variable.clone()) {
                return Err(format!("Not run: two arguments would both set {variable}"));
            }
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            if text.len() <= MAX_VARIABLE_BYTES && !text.contains('\0') {
                command.env(variable, text);
            } else if run.contains(&variable) {
                return Err(format!(
                    "Not run: `{name}` holds a NUL or is over the limit of 120 KiB for a variable"
                ));
            }
        }
        self.confine(&mut command)?;
        let ran =
            self.execute(command, &format!("{arguments}\n"), PAGE_BYTES, Some(COMMAND_TOOL_LIMIT)).await?;
        if ran.succeeded() {
            Ok(ran.stdout)
        } else {
            Err(format!("{}\n{}{}", ran.ending(), ran.stderr, ran.stdout))
        }
    }
}
