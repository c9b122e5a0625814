use serde_json::{Value, json};
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_classify::ClassifyLayer;
use tower_harness::format::{Codec, Reply};

/// A service from a conversation to the model's next reply.
pub(crate) fn chat_completions(
    base: &str,
    key: Option<String>,
    model: &str,
    codec: Codec,
) -> anyhow::Result<BoxCloneSyncService<Vec<Value>, Reply, BoxError>> {
    let url: reqwest::Url = format!("{}/chat/completions", base.trim_end_matches('/')).parse()?;
    let client = if url.scheme() == "https" {
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        reqwest::Client::builder().build()?
    } else {
        examples::loopback::reqwest_builder().build()?
    };
    // It tells a rate limit, which is retried, from a bad key or spent credit, which are not.
    let http = ServiceBuilder::new()
        .layer(ClassifyLayer::http().content_type("application/json"))
        .service(client.clone());

    let model = model.to_owned();
    Ok(BoxCloneSyncService::new(service_fn(move |messages| {
        let body = json!({"model": model, "messages": messages, "tools": codec.tools()});
        let mut request = client.post(url.clone()).json(&body);
        if let Some(key) = &key {
            request = request.bearer_auth(key);
        }
        let (http, codec) = (http.clone(), codec.clone());
        async move {
            let body = http.oneshot(request.build()?).await?.json().await?;
            Ok(codec
                .read_reply(&body)
                .map_err(tower_harness::Failure::from)?)
        }
    })))
}
