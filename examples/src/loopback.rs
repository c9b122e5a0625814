//! HTTP servers and clients that stay on this machine.

use std::io;

use tokio::net::TcpListener;

/// Serves `router` on a free port in the background, and returns its URL.
pub async fn serve(router: axum::Router) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

/// A builder for a client that uses no proxy and loads no certificates.
pub fn reqwest_builder() -> reqwest::ClientBuilder {
    // reqwest wants a TLS provider even where it will speak plain HTTP only.
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only([])
}
