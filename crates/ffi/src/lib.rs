//! The same ACP messages through a C ABI. `include/minime.h` has the contract of each function.
#![expect(clippy::missing_safety_doc, reason = "the header is the contract")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::thread::JoinHandle;

use mm_runtime::lock;
use pollster::block_on;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::sync::oneshot;

const PIPE_BYTES: usize = 64 << 10;

/// An agent on a thread of its own, and our ends of its two pipes.
pub struct Minime {
    input: Mutex<DuplexStream>,
    /// With the message that was last handed out.
    output: Mutex<(BufReader<DuplexStream>, Vec<u8>)>,
    /// Dropped to close. It is apart from `input`, which a blocked sender may hold.
    open: Mutex<Option<oneshot::Sender<()>>>,
    thread: JoinHandle<()>,
}

impl Minime {
    fn start(config: Option<PathBuf>, env: BTreeMap<String, String>) -> std::io::Result<Self> {
        let ((input, agent_input), (output, agent_output)) = (duplex(PIPE_BYTES), duplex(PIPE_BYTES));
        let (open, closed) = oneshot::channel();
        let threads = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::Builder::new().name("minime".into()).spawn(move || {
            block_sigpipe();
            let closed = async { drop(closed.await) };
            // A bad definition has already answered `initialize`.
            drop(threads.block_on(mm_acp::serve_local(
                config.as_deref(),
                env,
                agent_input,
                agent_output,
                closed,
            )));
        })?;
        let output = Mutex::new((BufReader::new(output), Vec::new()));
        Ok(Self { input: Mutex::new(input), output, open: Mutex::new(Some(open)), thread })
    }
}

/// A write to a child that has exited would otherwise kill a host that does not ignore SIGPIPE.
fn block_sigpipe() {
    #[cfg(unix)]
    // SAFETY: the set is initialised before it is used, and only this thread's mask changes.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, null_mut());
    }
}

/// Keeps a panic from crossing into the host.
fn guarded<T>(failed: T, work: impl FnOnce() -> Option<T>) -> T {
    catch_unwind(AssertUnwindSafe(work)).ok().flatten().unwrap_or(failed)
}

/// Starts an agent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn minime_open(config: *const c_char, env: *const *const c_char) -> *mut Minime {
    // SAFETY: each pointer is null or a C string, and `env` is null or ends with null.
    let text = |at: *const c_char| {
        (!at.is_null()).then(|| unsafe { CStr::from_ptr(at) }.to_string_lossy().into_owned())
    };
    guarded(null_mut(), || {
        let entries = (0..).map_while(|index| text(unsafe { *env.add(index) }));
        let given = entries
            .filter_map(|entry| entry.split_once('=').map(|(name, value)| (name.into(), value.into())));
        let env = if env.is_null() { mm_acp::process_env() } else { given.collect() };
        Minime::start(text(config).map(PathBuf::from), env).ok().map(|agent| Box::into_raw(Box::new(agent)))
    })
}

/// Sends one message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn minime_send(agent: *mut Minime, message: *const c_char, length: usize) -> c_int {
    guarded(-1, || {
        (!message.is_null()).then_some(())?;
        // SAFETY: `agent` is live, and `message` has `length` bytes.
        let (agent, message) =
            unsafe { (agent.as_ref()?, std::slice::from_raw_parts(message.cast::<u8>(), length)) };
        lock(&agent.open).as_ref()?;
        // In JSON a newline is only ever space, and on the pipe it ends the message.
        let line: Vec<u8> =
            message.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }).chain([b'\n']).collect();
        block_on(lock(&agent.input).write_all(&line)).ok().map(|()| 0)
    })
}

/// Waits for the next message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn minime_receive(agent: *mut Minime, length: *mut usize) -> *const c_char {
    guarded(null(), || {
        // SAFETY: `agent` is live, and `length` is null or writable.
        let (agent, length) = unsafe { (agent.as_ref()?, length.as_mut()) };
        let (reader, line) = &mut *lock(&agent.output);
        *line = Vec::new();
        block_on(reader.read_until(b'\n', line)).ok()?;
        *line.last_mut().filter(|last| **last == b'\n')? = 0;
        if let Some(length) = length {
            *length = line.len() - 1;
        }
        Some(line.as_ptr().cast())
    })
}

/// Ends the agent's input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn minime_close(agent: *mut Minime) {
    // SAFETY: `agent` is null or live.
    guarded((), || lock(&unsafe { agent.as_ref() }?.open).take().map(drop));
}

/// Closes the agent, waits for it and frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn minime_free(agent: *mut Minime) {
    guarded((), || {
        // SAFETY: `agent` is null or came from `minime_open`, and nothing else uses it any more.
        let Minime { input, output, open, thread } =
            *(!agent.is_null()).then(|| unsafe { Box::from_raw(agent) })?;
        drop((input, output, open));
        thread.join().ok()
    });
}
