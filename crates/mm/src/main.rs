//! The `mm` command: the only code that touches signals, stdio, the environment or the exit status.

mod args;
mod exit;
mod process;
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
    let env = process::environment();
    let cwd =
        std::env::current_dir().map_err(|error| Error::Request(format!("the working folder: {error}")))?;
    let definition = definition(args, &env, &cwd);
    process::erase_variables(&definition.as_ref().unwrap_or(&Definition::default()).secrets_in(&env));
    process::start_logging(&env);

    let recorder = args.record.as_ref().map(|path| {
        Recorder::create(path)
            .map_err(|error| Error::Request(format!("cannot record to {}: {error}", path.display())))
    });
    let runtime = Runtime::new(Options {
        env,
        progress: Some(terminal::progress()),
        watched: !args.acp && terminal::is_watched(),
        recorder: recorder.transpose()?,
        served: None,
    });
    // One thread is the fastest to start, and all that a pipe or a terminal can keep busy.
    let threads = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let threads = threads.map_err(|error| Error::Limit(format!("cannot start: {error}")))?;
    let exit = threads.block_on(async {
        let exit = run(args, &runtime, definition, cwd).await;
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
) -> Result<Exit, Error> {
    if args.acp {
        let (input, output) = process::stdio();
        Server::new(runtime.clone(), definition, cwd)
            .serve(input, output, process::stop_signal(true))
            .await?;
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
