//! `mm -listen` on loopback, directly and behind a TLS proxy of the test's own.

use std::process::Stdio;
use std::sync::Arc;

use minime::{Agent, Error};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};

use crate::support::{Scratch, mm, soon};

const TOKEN: &str = "a-token-for-this-test-alone";

/// The server, which dies when dropped, and its address.
async fn listen(scratch: &Scratch) -> (Child, String) {
    let mut command = Command::new(mm());
    command
        .args(["-acp", "-listen", "127.0.0.1:0", "-config"])
        .arg(scratch.write("agent.yaml", "name: test"));
    command.current_dir(scratch.dir()).env_clear().envs(scratch.env()).env("MM_TOKEN", TOKEN);
    let mut server = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.as_mut().unwrap()).lines();
    let address = loop {
        let line = soon(log.next_line()).await.unwrap().unwrap();
        if let Some((_, rest)) = line.split_once("ws://") {
            break rest.split('/').next().unwrap().to_owned();
        }
    };
    (server, address)
}

/// The proxy's URL, and its certificate.
async fn terminate_tls(scratch: &Scratch, upstream: String) -> (String, Vec<u8>) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let made = Command::new("openssl").args(request.split(' ')).current_dir(scratch.dir()).output().await;
    let pem = made.expect("this test needs openssl").stdout;
    let key = PrivateKeyDer::from_pem_file(scratch.dir().join("key.pem")).unwrap();
    #[allow(deprecated, reason = "it uses ring, as the client does")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config = config.with_single_cert(vec![CertificateDer::from_pem_slice(&pem).unwrap()], key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("wss://{}/acp", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            if let Ok(mut client) = acceptor.accept(client).await {
                let mut server = TcpStream::connect(&upstream).await.unwrap();
                drop(tokio::io::copy_bidirectional(&mut client, &mut server).await);
            }
        }
    });
    (url, pem)
}

#[tokio::test]
async fn wss_needs_a_trusted_certificate() {
    let scratch = Scratch::new(json!([{"text": "Hello"}]));
    let (_server, address) = listen(&scratch).await;
    let (url, certificate) = terminate_tls(&scratch, address).await;

    let error = Agent::connect(&url, TOKEN).await.unwrap_err();
    assert!(matches!(&error, Error::Start(why) if why.contains("certificate")), "{error:?}");
    let agent = Agent::connect(&url, TOKEN).ca(certificate).await.unwrap();
    assert_eq!(agent.run("Hi").await.unwrap().text, "Hello");
    agent.close().await;
}

#[tokio::test]
async fn a_failed_connection_names_its_cause_and_no_secret() {
    let scratch = Scratch::new(json!([{"text": "Hello"}]));
    let (_server, address) = listen(&scratch).await;
    let cases = [
        (format!("ws://me:hunter2@{address}/acp?key=hunter2"), "hunter2", "the token was refused"),
        (format!("ws://{address}/acp"), "hunter2\r\nOrigin: x", "a header can't hold"),
        (format!("http://{address}/acp"), TOKEN, "ws:// or wss://"),
    ];
    for (url, token, cause) in cases {
        let Err(Error::Start(why)) = Agent::connect(url, token).await else { panic!("{cause}") };
        assert!(why.contains(cause) && why.contains(&address) && !why.contains("hunter2"), "{why}");
    }
}

#[tokio::test]
async fn a_lost_server_fails_the_turn_and_later_calls() {
    let scratch = Scratch::new(json!([{"text": ["one", {"pause": 600}]}]));
    let (mut server, address) = listen(&scratch).await;
    let agent = Agent::connect(format!("ws://{address}/acp"), TOKEN).await.unwrap();
    let mut turn = agent.stream("Count");
    turn.next().await.unwrap().unwrap();
    server.kill().await.unwrap();
    assert!(matches!(soon(turn.next()).await, Some(Err(Error::Exited { .. }))));
    assert!(turn.next().await.is_none());
    assert!(matches!(agent.run("Hi").await, Err(Error::Exited { .. })));
}
