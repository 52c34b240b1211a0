//! What a remote client may not do: make the server run or read anything that its agent file does not grant.

use std::path::{Path, PathBuf};

use mm_agent_file::format::BuiltIn;
use mm_agent_file::{ANSWER_TOOL, Definition, SKILL_TOOL};
use mm_runtime::Error;
use serde_json::Value;

use crate::methods::{Open, System};

fn forbidden<T>(what: &str) -> Result<T, Error> {
    Err(Error::Forbidden(format!("a remote client cannot send {what}")))
}

/// Looks at the JSON as sent, since merely resolving a definition reads files and variables.
pub(crate) fn check_additions(additions: &Value, base: &Definition) -> Result<(), Error> {
    let are_functions = |list: &Value| {
        list.as_array()
            .is_some_and(|list| list.iter().all(|item| item["function"].is_string() && item["run"].is_null()))
    };
    let Some(additions) = additions.as_object() else { return forbidden("an agent definition") };
    for (key, value) in additions {
        match key.as_str() {
            "tools" if are_functions(value) => {}
            "hooks" if value.as_object().is_some_and(|events| events.values().all(are_functions)) => {}
            "tools" | "hooks" => return forbidden(&format!("`{key}` other than its own functions")),
            _ => return forbidden(&format!("`{key}`; the server's agent file decides that")),
        }
    }
    let sent = additions.get("tools").and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default();
    match sent.iter().filter_map(|tool| tool["name"].as_str()).find(|name| is_taken(name, base)) {
        Some(name) => forbidden(&format!("a function named `{name}`, as that names a tool of the server's")),
        None => Ok(()),
    }
}

fn is_taken(name: &str, base: &Definition) -> bool {
    let has_it = |agent: &Definition| {
        agent.tools.iter().any(|tool| tool.name() == name && !tool.is_function())
            || agent.agents.contains_key(name)
            || agent.mcp.keys().any(|server| name.starts_with(&format!("{server}__")))
    };
    BuiltIn::ALL.map(BuiltIn::name).contains(&name)
        || [ANSWER_TOOL, SKILL_TOOL].contains(&name)
        || base.family().into_iter().any(has_it)
}

/// The runtime then holds every folder to the served one.
pub(crate) fn check_session(open: &mut Open, served: &Path) -> Result<(), Error> {
    open.cwd = folder(std::mem::take(&mut open.cwd), served);
    match (&open.mcp_servers, &open.system_prompt) {
        (Some(servers), _) if !servers.is_empty() => forbidden("MCP servers"),
        (_, Some(System::Override(_))) => forbidden("a system prompt that replaces the agent's"),
        _ => Ok(()),
    }
}

/// A client that does not know the server's paths says `/`.
pub(crate) fn folder(named: PathBuf, served: &Path) -> PathBuf {
    if named == Path::new("/") { served.into() } else { named }
}

/// Drops a hook's "allow", and fails one that changes arguments which the server's hooks have passed.
pub(crate) fn only_tighten(mut output: Value) -> Result<Value, String> {
    const DECISIONS: [&str; 2] = ["/decision", "/hookSpecificOutput/permissionDecision"];
    // serde also reads a struct from a list and an enum from a mapping, where the checks below would not look.
    let is = |place, fits: fn(&Value) -> bool| output.pointer(place).is_none_or(|v| v.is_null() || fits(v));
    if !is("/hookSpecificOutput", Value::is_object)
        || !DECISIONS.iter().all(|place| is(place, Value::is_string))
    {
        return Err("its decision is unreadable".into());
    }
    if !output["hookSpecificOutput"]["updatedInput"].is_null() {
        return Err("a remote client's hook cannot change a call".into());
    }
    for place in DECISIONS {
        if let Some(decision) =
            output.pointer_mut(place).filter(|said| **said == "allow" || **said == "approve")
        {
            *decision = Value::Null;
        }
    }
    Ok(output)
}
