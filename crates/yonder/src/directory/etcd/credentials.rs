//! The files by which a node and etcd know each other.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, TlsConfig, parse_pem};
use yonder_fabric::{Context, Result, error};

use crate::EtcdOptions;

const MAX_FILE_LEN: u64 = 4 << 20;

pub fn tls(options: &EtcdOptions, is_needed: bool) -> Result<TlsConfig> {
    let own = match (&options.cert_file, &options.key_file) {
        (Some(chain), Some(key)) => {
            Some(ClientCert::new_with_certs(&certificates(chain)?, private_key(key)?))
        }
        (None, None) => None,
        _ => return Err(error!(InvalidInput, "a certificate for etcd and its key go together")),
    };
    if !is_needed && (own.is_some() || options.ca_file.is_some()) {
        return Err(error!(
            InvalidInput,
            "certificates for etcd need URLs that start with https://"
        ));
    }
    let roots = match &options.ca_file {
        Some(path) => certificates(path)?,
        None if !is_needed => vec![],
        None => {
            let system = rustls_native_certs::load_native_certs().certs;
            system.iter().map(|root| Certificate::from_der(root).to_owned()).collect()
        }
    };
    // As for links: its successor needs cmake to build.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    Ok(config.root_certs(roots.into()).client_cert(own).build())
}

/// The request that gets a token, if there is a user.
pub fn login(options: &EtcdOptions) -> Result<Option<Value>> {
    match (&options.user, &options.password_file) {
        (Some(name), Some(path)) => {
            let text = read(path)?;
            Ok(Some(json!({ "name": name, "password": text.lines().next().unwrap_or_default() })))
        }
        (None, None) => Ok(None),
        _ => Err(error!(InvalidInput, "a user of etcd and a password file go together")),
    }
}

fn certificates(path: &Path) -> Result<Vec<Certificate<'static>>> {
    let certificate = |item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    };
    let found: Vec<_> = parse_pem(read(path)?.as_bytes()).filter_map(certificate).collect();
    if found.is_empty() {
        return Err(error!(InvalidInput, "{path:?} holds no certificate in PEM"));
    }
    Ok(found)
}

fn private_key(path: &Path) -> Result<PrivateKey<'static>> {
    PrivateKey::from_pem(read(path)?.as_bytes())
        .map_err(|_| error!(InvalidInput, "{path:?} holds no unencrypted private key in PEM"))
}

fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_LEN).read_to_string(&mut text))
        .context(format_args!("cannot read {path:?}"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
