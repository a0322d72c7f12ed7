//! Mutual proof of the cluster key, by TLS 1.3 with raw public keys (RFC 7250).
//!
//! A key is an Ed25519 private key. Each side signs the handshake with its first, and accepts the
//! public half of any that it holds.

use std::io;
use std::sync::Arc;

use parking_lot::RwLock;
use rustls::AlertDescription;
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

/// Both sides' TLS settings for a cluster's keys. Clones share them, also after [`Self::replace`].
#[derive(Clone)]
pub struct Tls(Arc<RwLock<Settings>>);

#[derive(Clone)]
struct Settings {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
    fingerprints: Vec<[u8; 32]>,
}

impl Settings {
    fn new(keys: &[[u8; 32]]) -> Result<Self, Error> {
        // Deprecated for its lack of post-quantum key exchange, but it builds with a C compiler alone.
        #[allow(deprecated)]
        let mut provider = ring::default_provider();
        provider.cipher_suites = vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256];
        let provider = Arc::new(provider);
        let identities: Vec<_> = keys.iter().map(identity).collect::<Result<_, _>>()?;
        let identity = identities.first().ok_or(Error::NoCertificatesPresented)?.clone();
        let accepted: Vec<_> = identities.iter().map(|it| it.cert[0].to_vec()).collect();
        // The bare key ends its encoding.
        let fingerprints = accepted.iter().filter_map(|key| key.last_chunk().copied()).collect();
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Arc::new(KnownKeys { accepted, algorithms });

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
        Ok(Self { client: client.into(), server: server.into(), fingerprints })
    }
}

fn identity(key: &[u8; 32]) -> Result<Arc<CertifiedKey>, Error> {
    let private = PrivatePkcs8KeyDer::from([&PKCS8_HEAD, &key[..]].concat());
    let signer = ring::sign::any_eddsa_type(&private)?;
    let public = signer.public_key().ok_or(Error::NoCertificatesPresented)?.to_vec();
    Ok(Arc::new(CertifiedKey::new(vec![public.into()], signer)))
}

impl Tls {
    /// Settings that prove the first of `keys`, and demand any of them of the other side.
    pub fn new(keys: &[[u8; 32]]) -> io::Result<Self> {
        Ok(Self(Arc::new(RwLock::new(Settings::new(keys).map_err(io::Error::other)?))))
    }

    /// Uses the keys of `other` for all later handshakes.
    pub fn replace(&self, other: &Self) {
        let settings = other.0.read().clone();
        *self.0.write() = settings;
    }

    /// The public keys that are accepted now, starting with the one that is proved.
    pub fn fingerprints(&self) -> Vec<[u8; 32]> {
        self.0.read().fingerprints.clone()
    }

    /// Starts the dialling side's handshake on `stream`.
    pub fn dial(&self, stream: Stream) -> io::Result<Stream> {
        let name = ServerName::try_from("yonder").map_err(io::Error::other)?;
        let settings = self.0.read().client.clone();
        let session = ClientConnection::new(settings, name).map_err(io::Error::other)?;
        Ok(stream.encrypt(Connection::Client(session)))
    }

    /// Starts the listening side's handshake on `stream`. No input appears until it has succeeded.
    pub fn accept(&self, stream: Stream) -> io::Result<Stream> {
        let settings = self.0.read().server.clone();
        let session = ServerConnection::new(settings).map_err(io::Error::other)?;
        Ok(stream.encrypt(Connection::Server(session)))
    }
}

/// Whether a stream failed because one side does not accept the key that the other proves.
pub fn is_wrong_key(error: &io::Error) -> bool {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref::<Error>());
    matches!(
        cause,
        Some(Error::InvalidCertificate(_) | Error::AlertReceived(AlertDescription::UnknownCA))
    )
}

#[derive(Debug)]
struct KnownKeys {
    accepted: Vec<Vec<u8>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl KnownKeys {
    fn check(&self, offered: &CertificateDer<'_>) -> Result<(), Error> {
        let known = self.accepted.iter().any(|key| **key == **offered);
        known.then_some(()).ok_or(CertificateError::UnknownIssuer.into())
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
            offered: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.check(offered)?;
            let key = offered.as_ref().into();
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

impl ServerCertVerifier for KnownKeys {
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

impl ClientCertVerifier for KnownKeys {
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
