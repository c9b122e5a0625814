//! Streams over real HTTP, read with reqwest as the manual shows.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use tower::ServiceBuilder;
use tower_classify::ClassifyLayer;
use tower_harness::{
    Code,
    format::Format::{self, *},
    model::Model,
};

use super::{charged, codec, event, run, watch, wire::Script};

const FORMATS: [Format; 4] = [ChatCompletions, Responses, Anthropic, Gemini];
const ONCE: &str = "run.max_tokens = 10000\nmodel = { max_attempts = 1, breaker_failures = 9999 }";

#[derive(Clone, Copy, Default)]
enum End {
    /// The body ends as HTTP says that it should.
    #[default]
    Clean,
    Broken,
}

/// What a provider answers each request with, under status 200.
#[derive(Clone, Default)]
struct Provider(Arc<Mutex<(Vec<u8>, End)>>);

impl Provider {
    fn answer(&self, body: impl Into<Vec<u8>>, end: End) {
        *self.0.lock() = (body.into(), end);
    }

    async fn serve(self, listener: TcpListener) {
        while let Ok((socket, _)) = listener.accept().await {
            let mut lines = BufReader::new(socket).lines();
            while (lines.next_line().await.unwrap()).is_some_and(|line| !line.is_empty()) {}
            let (body, end) = self.0.lock().clone();
            let head = "HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n";
            let mut wire = Vec::from(head);
            for chunk in body.chunks(61.max(body.len() / 500)) {
                wire.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
            }
            if let End::Clean = end {
                wire.extend(b"0\r\n\r\n");
            }
            // The client may have left at the last event.
            let _ = lines.get_mut().write_all(&wire).await;
        }
    }
}

async fn connect(format: Format) -> (Model<String>, Provider) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let provider = Provider::default();
    tokio::spawn(provider.clone().serve(listener));

    #[allow(deprecated, reason = "it has no post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = client.build().unwrap();
    let builder = client.clone();
    let service = ServiceBuilder::new()
        .filter(move |_: String| builder.post(&url).build())
        .map_response(reqwest::Response::bytes_stream)
        .layer(ClassifyLayer::http())
        .service(client);
    (Model::streaming("m", codec(format), service), provider)
}

fn script() -> Script {
    let mut script = Script::saying(&["é語", "🦀"]);
    script.calls.push(vec![r#"{"q":"#.into(), "1}".into()]);
    script
}

/// The events, up to the one that tells the final usage.
fn wire(script: &Script, format: Format) -> String {
    let (_, mut events) = script.write(format);
    events.pop_if(|last| last == "[DONE]");
    events.iter().map(event).collect()
}

#[tokio::test]
async fn a_connection_that_ends_early_gives_no_reply() {
    for format in FORMATS {
        let (model, provider) = connect(format).await;
        let wire = wire(&script(), format);
        for kept in (0..=wire.trim_end().len()).rev().step_by(199) {
            for end in [End::Clean, End::Broken] {
                provider.answer(&wire.as_bytes()[..kept], end);
                let run = run(ONCE).await;
                let failure = watch(&model, &run).await.1.unwrap_err();
                assert!(failure.is_outage(), "{format:?} {kept}: {failure}");
            }
        }
    }
}

#[tokio::test]
async fn a_connection_that_breaks_after_the_last_event_loses_nothing() {
    for format in FORMATS {
        let (model, provider) = connect(format).await;
        provider.answer(wire(&script(), format), End::Broken);
        let run = run(ONCE).await;
        let reply = watch(&model, &run).await.1.unwrap().reply;
        assert_eq!((reply.calls().len(), charged(&run)), (1, 60), "{format:?}");
    }
}

#[tokio::test]
async fn line_ends_comments_a_byte_order_mark_and_a_huge_event_change_nothing() {
    let script = Script::saying(&["é", &"語".repeat(100_000)]);
    for format in FORMATS {
        let (model, provider) = connect(format).await;
        let events = wire(&script, format).replace('\r', "");
        for line_end in ["\n", "\r\n", "\r"] {
            let wire = format!("\u{feff}: hello\n\nretry: 5\n\n{events}");
            provider.answer(wire.replace('\n', line_end), End::Clean);
            let turn = watch(&model, &run(ONCE).await).await.1.unwrap();
            assert!(turn.reply.text == script.text.concat(), "{format:?}");
        }
    }
}

#[tokio::test]
async fn an_error_body_with_status_200_is_that_error_and_is_free() {
    let bad_key = json!({"error": {"code": "invalid_api_key"}});
    let full = json!([{"error": {"code": "context_length_exceeded"}}]);
    for (body, code) in [
        (bad_key.to_string(), Code::Unauthorized),
        (format!("\n \n{full:#}\n"), Code::TooLarge),
    ] {
        let (model, provider) = connect(ChatCompletions).await;
        provider.answer(body, End::Clean);
        let run = run(ONCE).await;
        let failure = watch(&model, &run).await.1.unwrap_err();
        assert_eq!((failure.code(), charged(&run)), (code, 0));
    }
}

#[tokio::test]
async fn a_server_that_will_not_stream_is_paid_once_for_its_whole_reply() {
    for format in FORMATS {
        let (model, provider) = connect(format).await;
        provider.answer(format!("{:#}", script().write(format).0), End::Clean);
        let run = run(ONCE).await;
        let (deltas, turn) = watch(&model, &run).await;
        assert_eq!(turn.unwrap().reply.calls().len(), 1);
        assert_eq!((&deltas[0], charged(&run)), (&super::text("é語🦀"), 60));
    }
}
