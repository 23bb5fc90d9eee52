//! Sends the spans of a run and a call to the collector at `OTEL_EXPORTER_OTLP_ENDPOINT`, or on this machine.
#![expect(clippy::print_stdout, reason = "it is a program")]

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::trace::SdkTracerProvider;
use thinkfn::Agent;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The exporter shares thinkfn's build of reqwest, which leaves the choice of cryptography to the program.
    #[expect(deprecated, reason = "its rival needs cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let provider =
        SdkTracerProvider::builder().with_batch_exporter(SpanExporter::builder().with_http().build()?).build();
    let ours = Targets::new().with_target("thinkfn", LevelFilter::INFO).with_target("telemetry", LevelFilter::INFO);
    tracing_subscriber::registry()
        .with(tracing_opentelemetry::layer().with_tracer(provider.tracer("example")))
        .with(ours)
        .init();

    let title = tracing::info_span!("survey").in_scope(|| {
        let folder =
            Agent::builder("surveyor", ".").build()?.task::<String>("Say what this folder holds.").blocking()?;
        thinkfn::call::<String>("Give this a title.").input("text", &folder.value).blocking()
    });
    println!("{}", title?);
    Ok(provider.shutdown()?)
}
