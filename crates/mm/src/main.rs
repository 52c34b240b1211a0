//! The `mm` command: the only code that touches signals, stdio, the environment or the exit status.

mod args;
mod exit;
mod process;
mod remote;
mod telemetry;
mod terminal;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use args::Args;
use exit::Exit;
use mm_acp::Server;
use mm_agent_file::{Definition, Env, Located, Place, Rule, Verdict, format};
use mm_model::Recorder;
use mm_runtime::{Error, Options, Runtime};
use process::Signal;
use tokio::runtime::Builder;

fn main() -> ExitCode {
    let args = Args::from_process();
    let exit = match (args.schema, args.completions) {
        (true, _) => terminal::print(&format!("{:#}\n", mm_agent_file::schema())),
        (_, Some(shell)) => {
            Args::print_completions(shell);
            Exit::Done
        }
        _ => start(&args).unwrap_or_else(|error| Exit::report(&error)),
    };
    ExitCode::from(exit as u8)
}

fn start(args: &Args) -> Result<Exit, Error> {
    let mut env = mm_acp::process_env();
    let cwd =
        std::env::current_dir().map_err(|error| Error::Request(format!("the working folder: {error}")))?;
    // Taken out first, so that no agent file can pass it on to a tool.
    let token = env.remove(remote::TOKEN_VARIABLE).unwrap_or_default();
    let definition = definition(args, &env, &cwd);
    let secrets = definition.as_ref().unwrap_or(&Definition::default()).secrets_in(&env);
    process::erase_variables(&[secrets, vec![remote::TOKEN_VARIABLE.into()]].concat());
    let _telemetry = telemetry::start(&env, args.listen.is_some());

    let recorder = args.record.as_ref().map(|path| {
        Recorder::create(path)
            .map_err(|error| Error::Request(format!("cannot record to {}: {error}", path.display())))
    });
    let runtime = Runtime::new(Options {
        env,
        progress: Some(terminal::progress()),
        watched: !args.acp && terminal::is_watched(),
        recorder: recorder.transpose()?,
        served: args.listen.as_ref().map(|_| cwd.clone()),
    });
    // One thread is the fastest to start, and all that a pipe or a terminal can keep busy.
    let mut threads =
        if args.listen.is_some() { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let threads = threads.enable_all().build();
    let threads = threads.map_err(|error| Error::Limit(format!("cannot start: {error}")))?;
    let exit = threads.block_on(async {
        let exit = run(args, &runtime, definition, cwd, &token).await;
        runtime.shut_down().await;
        exit
    });
    // A thread may still be blocked on the terminal.
    threads.shutdown_background();
    exit
}

async fn run(
    args: &Args,
    runtime: &Arc<Runtime>,
    definition: Result<Definition, Error>,
    cwd: PathBuf,
    token: &str,
) -> Result<Exit, Error> {
    if let Some(url) = &args.connect {
        let bridged = remote::connect(url, token, &cwd, args.ping()).await;
        return Ok(bridged
            .inspect_err(|cause| terminal::complain(cause))
            .map_or(Exit::Failed, |()| Exit::Done));
    }
    if args.acp {
        if let (Some(_), Ok(definition)) = (&args.config, &definition) {
            runtime.warm_up(definition);
        }
        process::raise_descriptor_limit();
        let server = Server::new(runtime.clone(), definition, cwd).with_tracing(telemetry::continue_trace);
        if let Some(address) = &args.listen {
            let server = Arc::new(server.with_max_sessions(args.max_sessions as usize));
            remote::listen(args, address, token, runtime, server).await?;
        } else {
            let (input, output) = process::stdio();
            let stop = process::on_signal(&[Signal::Interrupt, Signal::Terminate, Signal::HangUp]);
            Arc::new(server).serve(input, output, stop).await?;
        }
        return Ok(Exit::Done);
    }
    if args.pull {
        runtime.pull(&definition?, &cwd).await?;
        return Ok(Exit::Done);
    }
    let agent = runtime.agent(definition?, &cwd)?;
    match &args.config {
        Some(path) if args.check => Ok(terminal::print(&format!("{}: ok\n", path.display()))),
        _ if args.sessions => terminal::list_sessions(runtime, &agent).await,
        _ => terminal::converse(args, runtime, agent, cwd).await,
    }
}

/// The agent file, with what the flags change.
fn definition(args: &Args, env: &Env, cwd: &Path) -> Result<Definition, Error> {
    let mut definition = match &args.config {
        Some(path) => Definition::read(path, env, args.model.is_some())?,
        None => Definition::default(),
    };
    let flag = |name| Place::in_code(cwd).at(name);
    if let Some(name) = args.model.clone() {
        definition.model =
            Some(Located { value: format::Model { name, ..Default::default() }, place: flag("-model") });
    }
    for text in &args.allow {
        let value = Rule::parse(Verdict::Allow, text).map_err(|cause| flag("-allow").error(cause))?;
        definition.granted.push(Located { value, place: flag("-allow") });
    }
    Ok(definition)
}
