//! What each path answers.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use prometheus::TextEncoder;
use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;
use prometheus::{IntGauge, Opts};
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

use super::Source;

type Shared = State<Arc<dyn Source>>;

pub fn router(telemetry_path: &str, source: Arc<dyn Source>) -> Router {
    Router::new()
        .route(telemetry_path, get(metrics))
        .route("/-/healthy", get(async || "kafkatap is healthy.\n"))
        .route("/-/ready", get(ready))
        .route("/api/v1/events", get(events))
        .merge(super::status::router(telemetry_path))
        .fallback(async || (StatusCode::NOT_FOUND, "There is no such page.\n"))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .with_state(source)
}

async fn metrics(State(source): Shared) -> impl IntoResponse {
    let mut text = source.snapshot().to_text();
    if let Err(error) = append_own_metrics(&mut text) {
        log::warn!("cannot export process metrics: {error}");
    }
    let format = "text/plain; version=0.0.4; charset=utf-8";
    ([(header::CONTENT_TYPE, format)], text)
}

fn append_own_metrics(text: &mut String) -> prometheus::Result<()> {
    let revision = option_env!("KAFKATAP_REVISION").unwrap_or("unknown");
    let build = Opts::new("kafkatap_build_info", "The version of kafkatap. Always 1.")
        .const_label("version", env!("CARGO_PKG_VERSION"))
        .const_label("revision", revision);
    let build = IntGauge::with_opts(build)?;
    build.set(1);
    let families = [build.collect(), ProcessCollector::for_self().collect()];
    TextEncoder::new().encode_utf8(&families.concat(), text)
}

async fn ready(State(source): Shared) -> impl IntoResponse {
    match source.is_ready() {
        true => (StatusCode::OK, "kafkatap is ready.\n"),
        false => (
            StatusCode::SERVICE_UNAVAILABLE,
            "Capture is not attached.\n",
        ),
    }
}

async fn events(State(source): Shared) -> impl IntoResponse {
    Json(source.findings())
}
