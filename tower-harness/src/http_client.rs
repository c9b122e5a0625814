//! The settings that every HTTP client of the harness starts from.

use reqwest::{Client, ClientBuilder, Url, redirect};

use crate::policy::is_loopback;

/// A client for requests to `url`. It follows no redirect, since one could send a write twice, or
/// take a secret to somebody else.
pub(crate) fn builder(url: &Url) -> ClientBuilder {
    // Fails only if the program has chosen a provider of its own.
    #[allow(deprecated, reason = "it has no post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = Client::builder().redirect(redirect::Policy::none());
    if url.scheme() == "http" && is_loopback(url) {
        // A proxy would reach its own loopback, and this machine may have no certificates to load.
        return client.no_proxy().tls_certs_only([]);
    }
    client
}
