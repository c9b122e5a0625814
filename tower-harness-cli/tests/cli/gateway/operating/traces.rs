//! Spans reach a collector, which decodes them with OpenTelemetry's generated code.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, http::HeaderMap, routing};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest as Export, ExportTraceServiceResponse as Exported,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::Span,
};
use prost::Message;
use tokio::{net::TcpListener, runtime::Runtime};
use tonic::transport::{Server, server::TcpIncoming};

use super::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const IN_META: &str = "00f067aa0ba902b7";
const IN_HEADER: &str = "b7ad6b7169203331";

#[derive(Clone, Default)]
struct Received(Arc<Mutex<Vec<Export>>>);

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: tonic::Request<Export>,
    ) -> tonic::Result<tonic::Response<Exported>> {
        assert_eq!(request.metadata().get("api-key").unwrap(), "hunter2");
        self.0.lock().unwrap().push(request.into_inner());
        Ok(Exported::default().into())
    }
}

struct Collector {
    protocol: &'static str,
    endpoint: String,
    received: Received,
    _runtime: Runtime,
}

impl Collector {
    fn start(protocol: &'static str) -> Self {
        let (runtime, received) = (Runtime::new().unwrap(), Received::default());
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let kept = received.clone();
        if protocol == "grpc" {
            let (service, incoming) = (TraceServiceServer::new(kept), TcpIncoming::from(listener));
            runtime.spawn(Server::builder().serve_with_incoming(service, incoming));
        } else {
            let take = async move |headers: HeaderMap, body: Bytes| {
                assert_eq!(headers["api-key"], "hunter2");
                kept.0.lock().unwrap().push(Export::decode(body).unwrap());
            };
            let router = Router::new().route("/v1/traces", routing::post(take));
            runtime.spawn(axum::serve(listener, router).into_future());
        }
        Self {
            protocol,
            endpoint,
            received,
            _runtime: runtime,
        }
    }

    /// No batch is due before the gateway exits.
    fn gateway(&self, site: &Site) -> Command {
        let mut command = site.command();
        command.env_remove("RUST_LOG").envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*self.endpoint),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", self.protocol),
            ("OTEL_EXPORTER_OTLP_HEADERS", "api-key=hunter2"),
            ("OTEL_BSP_SCHEDULE_DELAY", "600000"),
        ]);
        command
    }

    fn spans(&self) -> Vec<Span> {
        let exports = self.received.0.lock().unwrap().clone().into_iter();
        let scopes =
            exports.flat_map(|it| it.resource_spans.into_iter().flat_map(|it| it.scope_spans));
        scopes.flat_map(|it| it.spans).collect()
    }

    fn text(&self) -> String {
        format!("{:?}", self.received.0.lock().unwrap())
    }
}

fn traced(mut request: Value, flags: &str) -> Value {
    request["params"]["_meta"]["traceparent"] = format!("00-{TRACE}-{IN_META}-{flags}").into();
    request
}

/// Makes the calls over standard input, and ends it.
fn session(command: &mut Command, requests: &[Value]) -> String {
    let mut gateway = Gateway::start(command);
    for request in requests {
        assert!(gateway.ask(request).contains("refunded"));
    }
    drop(gateway.child.stdin.take());
    assert!(gateway.child.wait().unwrap().success());
    gateway.log()
}

fn ids(span: &Span) -> (String, String) {
    let (trace, parent) = (&span.trace_id, &span.parent_span_id);
    (const_hex::encode(trace), const_hex::encode(parent))
}

#[test]
fn a_call_is_a_child_of_its_caller_and_is_sent_at_the_exit() {
    for protocol in ["http/protobuf", "grpc"] {
        let (site, collector) = (Site::new(""), Collector::start(protocol));
        let private = |order| {
            call(
                "refund",
                json!({ "order": order, "reason": "private" }),
                60_000,
            )
        };
        let requests = [
            traced(private(1), "01"),
            traced(private(2), "00"),
            private(3),
        ];
        let log = session(&mut collector.gateway(&site), &requests);
        let [child, root] = collector.spans().try_into().expect(&log);
        assert_eq!(child.name, "execute_tool refund");
        assert_eq!(ids(&child), (TRACE.into(), IN_META.into()));
        assert!(ids(&root).0 != TRACE && root.parent_span_id.is_empty());
        let text = collector.text();
        assert!(text.contains(r#""tower-harness""#) && text.contains("tool.idempotency_key"));
        assert!(!text.contains("private") && !text.contains("refunded"));
    }
}

#[cfg(unix)]
#[test]
fn a_header_names_the_parent_and_the_server_goes_on_with_the_trace() {
    let (outer, inner, collector) = (
        Site::new(""),
        Site::new(""),
        Collector::start("http/protobuf"),
    );
    let mut behind = Watched::start(collector.gateway(&inner).env("OTEL_SERVICE_NAME", "behind"));
    let policy = format!(
        "[tools.refund]\neffect = 'write'\nrisk = 'auto'\nidentity = ['order']\nfree_text = ['reason']\n\
         [servers.inner]\nurl = 'http://{}/mcp'\nheaders.Authorization = 'Bearer ${{TOWER_HARNESS_TOKEN}}'",
        behind.mcp
    );
    outer.write("harness.toml", &policy);
    let mut front = Watched::start(&mut collector.gateway(&outer));
    let headers = format!(
        "Authorization: Bearer {TOKEN}\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: 2026-07-28\r\n\
         Mcp-Method: tools/call\r\nMcp-Name: refund\r\ntraceparent: 00-{TRACE}-{IN_HEADER}-01\r\n"
    );
    let answer = http(
        &front.mcp,
        "POST /mcp",
        &headers,
        &refund("broken").to_string(),
    );
    assert!(answer.contains("refunded"), "{answer}");
    for watched in [&mut front, &mut behind] {
        watched.gateway.terminate();
        assert!(watched.gateway.child.wait().unwrap().success());
    }
    let [first, second] = collector.spans().try_into().unwrap();
    assert_eq!(ids(&first), (TRACE.into(), IN_HEADER.into()));
    assert_eq!(
        ids(&second),
        (TRACE.into(), const_hex::encode(first.span_id))
    );
    assert!(collector.text().contains(r#""behind""#));
}

#[test]
fn nothing_is_sent_if_the_variables_say_so_or_cannot_be_used() {
    let (site, collector) = (Site::new(""), Collector::start("http/protobuf"));
    for (name, value, is_fault) in [
        ("OTEL_SDK_DISABLED", "TRUE", false),
        ("OTEL_TRACES_EXPORTER", "none", false),
        ("OTEL_TRACES_SAMPLER", "always_off", false),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "pigeon", true),
    ] {
        let log = session(collector.gateway(&site).env(name, value), &[refund("")]);
        assert_eq!(log.contains(name), is_fault, "{log}");
        assert_eq!(collector.spans(), []);
    }
}

#[test]
fn a_collector_that_refuses_is_told_once_and_fails_no_call() {
    let (site, collector) = (Site::new(""), Collector::start("http/protobuf"));
    let mut command = collector.gateway(&site);
    let nowhere = format!("{}/nowhere", collector.endpoint);
    command.env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", nowhere);
    command.env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1");
    let log = session(&mut command, &[refund("one"), refund("two")]);
    assert_eq!(
        log.matches("do not reach the collector").count(),
        1,
        "{log}"
    );
    assert!(log.contains("404") && !log.contains("hunter2"), "{log}");
}
