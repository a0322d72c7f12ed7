//! Mutual proof of the cluster key, by TLS 1.3 with raw public keys (RFC 7250).
//!
//! The key is an Ed25519 private key. Each side signs the handshake with it, and accepts only the
//! matching public key.

use std::io;
use std::sync::Arc;

use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{CertificateError, ClientConfig, ClientConnection, Connection, DigitallySignedStruct};
use rustls::{DistinguishedName, Error, ServerConfig, ServerConnection, SignatureScheme};

use super::Stream;

/// What precedes the 32 bytes of an Ed25519 key in PKCS #8 (RFC 8410).
const PKCS8_HEAD: [u8; 16] = [0x30, 46, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 34, 4, 32];

/// Both sides' TLS settings for one cluster key.
#[derive(Clone)]
pub struct Tls {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
}

impl Tls {
    /// Settings that prove `key`, and demand it of the other side.
    pub fn new(key: &[u8; 32]) -> io::Result<Self> {
        Self::build(key).map_err(io::Error::other)
    }

    fn build(key: &[u8; 32]) -> Result<Self, Error> {
        // Deprecated for its lack of post-quantum key exchange, but it builds with a C compiler alone.
        #[allow(deprecated)]
        let mut provider = ring::default_provider();
        provider.cipher_suites = vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256];
        let provider = Arc::new(provider);
        let signer = ring::sign::any_eddsa_type(&PrivatePkcs8KeyDer::from(
            [&PKCS8_HEAD, &key[..]].concat(),
        ))?;
        let public = signer.public_key().ok_or(Error::NoCertificatesPresented)?.to_vec();
        let identity = Arc::new(CertifiedKey::new(vec![public.clone().into()], signer));
        let verifier =
            Arc::new(SameKey { public, algorithms: provider.signature_verification_algorithms });

        let mut client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                identity.clone(),
            )));
        client.resumption = rustls::client::Resumption::disabled();
        client.enable_sni = false;
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(identity)));
        // A ticket would arrive after a plain connection has stopped encrypting.
        server.send_tls13_tickets = 0;
        Ok(Self { client: client.into(), server: server.into() })
    }

    /// Starts the dialling side's handshake on `stream`.
    pub fn dial(&self, stream: Stream) -> io::Result<Stream> {
        let name = ServerName::try_from("yonder").map_err(io::Error::other)?;
        let session = ClientConnection::new(self.client.clone(), name).map_err(io::Error::other)?;
        Ok(stream.encrypt(Connection::Client(session)))
    }

    /// Starts the listening side's handshake on `stream`. No input appears until it has succeeded.
    pub fn accept(&self, stream: Stream) -> io::Result<Stream> {
        let session = ServerConnection::new(self.server.clone()).map_err(io::Error::other)?;
        Ok(stream.encrypt(Connection::Server(session)))
    }
}

/// Whether a stream failed because the other side holds another key.
pub fn is_wrong_key(error: &io::Error) -> bool {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref::<Error>());
    matches!(cause, Some(Error::InvalidCertificate(_)))
}

#[derive(Debug)]
struct SameKey {
    public: Vec<u8>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl SameKey {
    fn check(&self, offered: &CertificateDer<'_>) -> Result<(), Error> {
        (**offered == *self.public).then_some(()).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// The methods that rustls's two verifier traits have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let key = self.public.as_slice().into();
            verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for SameKey {
    fn verify_server_cert(
        &self,
        offered: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(offered).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for SameKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        offered: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(offered).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}
