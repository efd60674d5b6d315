//! Credentials that last for one run. Each side trusts one certificate, and nothing else.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, ServerName};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::version::TLS13;
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};

use super::WireError;

const FRONT_END: &str = "front-end.whyslow.invalid";
const COLLECTOR: &str = "collector.whyslow.invalid";
/// Agreed in the handshake, so that another release is refused before it says anything.
const PROTOCOL: &str = concat!("whyslow/1/", env!("CARGO_PKG_VERSION"));

/// What a collector needs. The front end's own key never leaves its memory.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Credentials {
    #[serde(with = "hex")]
    pub(super) front_end_certificate: Vec<u8>,
    #[serde(with = "hex")]
    certificate: Vec<u8>,
    #[serde(with = "hex")]
    key: Vec<u8>,
}

pub(super) fn issue() -> Result<(Arc<ServerConfig>, Credentials), WireError> {
    let ((front_end_certificate, front_end_key), (certificate, key)) = (identity(FRONT_END)?, identity(COLLECTOR)?);
    let verifier = WebPkiClientVerifier::builder_with_provider(trusting(&certificate)?, provider()).build();
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(verifier.map_err(|error| WireError::Credentials(error.to_string()))?)
        .with_single_cert(vec![front_end_certificate.clone().into()], private(front_end_key))?;
    config.alpn_protocols = vec![PROTOCOL.into()];
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok((Arc::new(config), Credentials { front_end_certificate, certificate, key }))
}

impl Credentials {
    pub(super) fn client(&self) -> Result<ClientConnection, WireError> {
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(trusting(&self.front_end_certificate)?)
            .with_client_auth_cert(vec![self.certificate.clone().into()], private(self.key.clone()))?;
        config.alpn_protocols = vec![PROTOCOL.into()];
        let name = ServerName::try_from(FRONT_END).map_err(|error| WireError::Credentials(error.to_string()))?;
        Ok(ClientConnection::new(Arc::new(config), name)?)
    }
}

#[expect(deprecated, reason = "it lacks post-quantum algorithms, but is far quicker to build than the other")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// A certificate and its key. It is valid for millennia, so the hosts' dates do not matter.
fn identity(name: &str) -> Result<(Vec<u8>, Vec<u8>), WireError> {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]);
    let made = made.map_err(|error| WireError::Credentials(error.to_string()))?;
    Ok((made.cert.der().to_vec(), made.signing_key.serialize_der()))
}

fn trusting(certificate: &[u8]) -> Result<Arc<RootCertStore>, WireError> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from(certificate))?;
    Ok(Arc::new(roots))
}

fn private(key: Vec<u8>) -> PrivateKeyDer<'static> {
    PrivatePkcs8KeyDer::from(key).into()
}
