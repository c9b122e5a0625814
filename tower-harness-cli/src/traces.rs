//! Sends spans over OTLP, if the standard `OTEL_*` variables ask for it.

use std::{env, time::Duration};

use anyhow::{Result, bail};
use opentelemetry::{global, trace::TracerProvider};
use opentelemetry_otlp::{WithTonicConfig, tonic_types::transport::ClientTlsConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    propagation::TraceContextPropagator,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tokio::runtime::{self, Runtime};
use tower_harness::WarningLimit;
use tracing::{Level, Subscriber};
use tracing_subscriber::{Layer, filter::filter_fn, registry::LookupSpan};

const SERVICE: &str = "tower-harness";
/// How long the last spans may hold up the exit.
const FLUSH_TIME: Duration = Duration::from_secs(3);

/// Dropping it sends the spans that still wait for their batch.
pub(crate) struct Traces {
    provider: SdkTracerProvider,
    /// Drives the gRPC connection, which must outlast the gateway's own runtime.
    _runtime: Option<Runtime>,
}

impl Traces {
    /// `None` unless an endpoint or the exporter is named: the SDK alone would send to localhost.
    pub(crate) fn from_env() -> Result<Option<Self>> {
        if variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
            return Ok(None);
        }
        let endpoint = exporter_variable("ENDPOINT");
        match variable("OTEL_TRACES_EXPORTER").as_deref() {
            None if endpoint.is_some() => {}
            None | Some("none") => return Ok(None),
            Some(names) if names.split(',').any(|name| name.trim() == "otlp") => {}
            Some(_) => bail!("OTEL_TRACES_EXPORTER must be `otlp` or `none`"),
        }
        #[allow(deprecated, reason = "it has no post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = opentelemetry_otlp::SpanExporter::builder();
        let (exporter, runtime) = match exporter_variable("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => (builder.with_http().build()?, None),
            Some("grpc") => {
                let mut runtime = runtime::Builder::new_multi_thread();
                let runtime = runtime.worker_threads(1).enable_all().build()?;
                let mut builder = builder.with_tonic();
                // Left to itself, the exporter would trust no authority.
                if endpoint.is_some_and(|it| !it.starts_with("http://")) {
                    builder = builder.with_tls_config(ClientTlsConfig::new().with_enabled_roots());
                }
                (runtime.block_on(async { builder.build() })?, Some(runtime))
            }
            Some(_) => bail!("OTEL_EXPORTER_OTLP_PROTOCOL must be `http/protobuf` or `grpc`"),
        };
        let failures = WarningLimit::per_minute(1);
        let provider = SdkTracerProvider::builder()
            .with_resource(resource())
            .with_batch_exporter(Warning { exporter, failures })
            .build();
        global::set_text_map_propagator(TraceContextPropagator::new());
        Ok(Some(Self {
            provider,
            _runtime: runtime,
        }))
    }

    /// Takes the spans of tool calls, whatever `RUST_LOG` says, and no line of the log.
    pub(crate) fn layer<S>(&self) -> impl Layer<S> + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let calls = filter_fn(|it| it.is_span() && it.name() == "execute_tool");
        tracing_opentelemetry::layer()
            .with_tracer(self.provider.tracer(SERVICE))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
            .with_filter(calls.with_max_level_hint(Level::INFO))
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        if let Err(error) = self.provider.shutdown_with_timeout(FLUSH_TIME) {
            tracing::warn!(%error, "the last traces were not sent");
        }
    }
}

/// The specification takes an empty value for none, and ignores the case of those that it names.
fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok()?.trim().to_lowercase();
    (!value.is_empty()).then_some(value)
}

fn exporter_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn resource() -> Resource {
    let given = Resource::builder().build();
    match given.get(&"service.name".into()) {
        Some(name) if !name.as_str().starts_with("unknown_service") => given,
        _ => Resource::builder().with_service_name(SERVICE).build(),
    }
}

/// Says why an export failed. The SDK's own log would do so for every batch.
#[derive(Debug)]
struct Warning {
    exporter: opentelemetry_otlp::SpanExporter,
    failures: WarningLimit,
}

impl SpanExporter for Warning {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let exported = self.exporter.export(batch).await;
        if let Err(error) = &exported
            && let Some(suppressed) = self.failures.admit()
        {
            tracing::warn!(%error, suppressed, "traces do not reach the collector");
        }
        exported
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
