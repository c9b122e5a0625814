use std::{fmt::Display, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{signature, url::invalid};
use crate::StoreError;

/// libpq's TLS settings.
pub(super) struct Tls {
    mode: SslMode,
    roots: Roots,
    checks_name: bool,
    /// The files of the client's certificate and key.
    identity: Option<(String, String)>,
}

/// Who must have signed the server's certificate.
enum Roots {
    Anyone,
    System,
    File(String),
}

impl Tls {
    pub(super) fn new(
        mode: Option<&str>,
        roots: Option<String>,
        identity: (Option<String>, Option<String>),
    ) -> Result<Self, StoreError> {
        let is_system = roots.as_deref() == Some("system");
        let name = mode.unwrap_or(if is_system { "verify-full" } else { "prefer" });
        let mode = match name {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => {
                return Err(invalid(
                    "sslmode is disable, allow, prefer, require, verify-ca or verify-full",
                ));
            }
        };
        let roots = match (name, roots) {
            ("disable", _) => Roots::Anyone,
            (_, Some(file)) if !is_system => Roots::File(file),
            ("verify-full", _) => Roots::System,
            // Anybody can get a public authority's signature for a name of their own.
            ("verify-ca", _) | (_, Some(_)) => {
                return Err(invalid(
                    "use sslmode=verify-full, or give sslrootcert a file",
                ));
            }
            (_, None) => Roots::Anyone,
        };
        if identity.0.is_some() != identity.1.is_some() {
            return Err(invalid("sslcert and sslkey go together"));
        }
        Ok(Self {
            mode,
            roots,
            checks_name: name == "verify-full",
            identity: identity.0.zip(identity.1),
        })
    }

    pub(super) fn mode(&self) -> SslMode {
        self.mode
    }

    /// Reads files, so it blocks.
    pub(super) fn connector(self) -> Result<MakeRustlsConnect, StoreError> {
        let provider = provider();
        let trusted = match &self.roots {
            Roots::Anyone => None,
            Roots::System => Some(rustls_native_certs::load_native_certs().certs),
            Roots::File(file) => Some(certificates(file)?),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().flatten().cloned());
        let verifier = Verifier {
            trusted,
            roots,
            checks_name: self.checks_name,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(StoreError::backend)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.identity {
            Some((certificate, key)) => {
                let identity = SingleCertAndKey::from(identity(certificate, key, &provider)?);
                builder.with_client_cert_resolver(Arc::new(identity))
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }
}

/// The one that the program installed, or else ring, which builds without further tools.
#[allow(deprecated)] // It has no post-quantum key exchange.
fn provider() -> Arc<CryptoProvider> {
    let installed = CryptoProvider::get_default().cloned();
    installed.unwrap_or_else(|| Arc::new(crypto::ring::default_provider()))
}

fn identity(
    certificate: &str,
    key_file: &str,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, StoreError> {
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(|error| unusable(key_file, error))?;
    let chain = certificates(certificate)?;
    let identity = match signature::is_version_1(&chain[0]) {
        // rustls cannot compare it with the key, but the server will.
        true => {
            (provider.key_provider.load_private_key(key)).map(|key| CertifiedKey::new(chain, key))
        }
        false => CertifiedKey::from_der(chain, key, provider),
    };
    identity.map_err(|error| unusable(key_file, error))
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable(file, "it holds no PEM certificate")),
        result => result.map_err(|error| unusable(file, error)),
    }
}

fn unusable(file: &str, reason: impl Display) -> StoreError {
    StoreError::Config(format!("cannot use {file} for TLS: {reason}"))
}

/// Checks as much as the mode asks for. rustls's own verifier knows only `verify-full`.
#[derive(Debug)]
struct Verifier {
    /// `None` accepts every certificate.
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parse = || match ParsedCertificate::try_from(certificate) {
            Err(_) if signature::is_version_1(certificate) => Err(Error::General(
                "the server's certificate is of X.509 version 1, whose signer and name cannot be \
                 checked: issue it again with a subjectAltName, or name that very certificate in \
                 sslrootcert, with sslmode=verify-ca"
                    .into(),
            )),
            parsed => parsed,
        };
        // A certificate that the user named is its own authority.
        if (self.trusted.as_ref()).is_some_and(|trusted| !trusted.contains(certificate)) {
            let (roots, algorithms) = (&self.roots, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parse()?, roots, chain, now, algorithms)?;
        }
        if self.checks_name {
            verify_server_name(&parse()?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        signature::verify_tls12(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        signature::verify_tls13(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
