//! The options that keep a node's directory in etcd.

use std::path::PathBuf;

use yonder::EtcdOptions;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "etcd")]
pub struct EtcdArgs {
    /// Keep the directory in this etcd cluster, so that it outlives any one machine
    #[arg(long, value_name = "URL,...", value_delimiter = ',', conflicts_with = "join")]
    etcd: Vec<String>,
    /// What this cluster's keys start with [default: /yonder/]
    #[arg(long, value_name = "PREFIX", requires = "etcd")]
    etcd_prefix: Option<String>,
    /// The authorities to trust, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_ca: Option<PathBuf>,
    /// A client certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "etcd", requires = "etcd_key")]
    etcd_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
    /// A user who may read and write under the prefix
    #[arg(long, value_name = "NAME", requires = "etcd", requires = "etcd_password_file")]
    etcd_user: Option<String>,
    /// A file whose first line is that user's password
    #[arg(long, value_name = "FILE", requires = "etcd_user")]
    etcd_password_file: Option<PathBuf>,
}

impl EtcdArgs {
    pub fn options(self) -> Option<EtcdOptions> {
        let mut options = EtcdOptions::new(self.etcd);
        options.prefix = self.etcd_prefix.unwrap_or(options.prefix);
        options.ca_file = self.etcd_ca;
        (options.cert_file, options.key_file) = (self.etcd_cert, self.etcd_key);
        (options.user, options.password_file) = (self.etcd_user, self.etcd_password_file);
        Some(options).filter(|options| !options.urls.is_empty())
    }
}
