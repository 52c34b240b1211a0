//! An agent inside the host's own process.

use std::path::Path;
use std::sync::Arc;

use mm_agent_file::{Definition, Env};
use mm_runtime::{Error, Options, Runtime};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use crate::Server;

/// A copy of the process's environment, without the variables that are not Unicode.
pub fn process_env() -> Env {
    std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect()
}

/// Does what `mm -acp -config FILE` does, on these streams, until the input ends or `stop` resolves.
/// By then the agent's children have ended.
pub async fn serve_local(
    config: Option<&Path>,
    env: Env,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let definition = config.map_or(Ok(Definition::default()), |path| Definition::read(path, &env, false));
    let runtime = Runtime::new(Options { env, ..Options::default() });
    let dir = std::env::current_dir().unwrap_or_default();
    let (server, stopped) = (
        Arc::new(Server::new(runtime.clone(), definition.map_err(Error::from), dir)),
        CancellationToken::new(),
    );
    let relay = async {
        stop.await;
        stopped.cancel();
        std::future::pending().await
    };
    let served = tokio::select! {
        served = server.serve(input, output, stopped.clone()) => served,
        never = relay => never,
    };
    runtime.shut_down().await;
    served
}
