//! The symmetric signatures of [Standard Webhooks](https://www.standardwebhooks.com).

use base64_simd::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// Signs with each of a receiver's keys, so that one can be replaced with no notice refused.
#[derive(Clone)]
pub(super) struct Signer(Vec<Hmac<Sha256>>);

impl Signer {
    /// `None` unless `secrets` has one or more keys in base64, each perhaps after `whsec_`.
    pub(super) fn new(secrets: &str) -> Option<Self> {
        let key = |secret: &str| {
            let encoded = secret.strip_prefix("whsec_").unwrap_or(secret);
            let key = base64_simd::forgiving_decode_to_vec(encoded.as_bytes()).ok();
            Hmac::new_from_slice(&key.filter(|key| !key.is_empty())?).ok()
        };
        let keys: Vec<_> = secrets.split_whitespace().map(key).collect::<Option<_>>()?;
        (!keys.is_empty()).then_some(Self(keys))
    }

    /// The value of `webhook-signature`.
    pub(super) fn sign(&self, id: &str, timestamp: u64, body: &str) -> String {
        let sign = |key: &Hmac<Sha256>| {
            let mac = key.clone().chain_update(format!("{id}.{timestamp}."));
            let tag = mac.chain_update(body).finalize().into_bytes();
            format!("v1,{}", STANDARD.encode_to_string(&tag[..]))
        };
        Vec::from_iter(self.0.iter().map(sign)).join(" ")
    }
}
