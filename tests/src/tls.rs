//! A private certificate authority.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_util::task::AbortOnDropHandle;

use crate::process::Scratch;
use crate::{Listening, write_files};

/// Its folder holds `ca.pem`, and `tls.pem` with `tls.key` for 127.0.0.1, `service.test` and the model makers' hosts.
pub struct Authority {
    pub folder: Scratch,
    acceptor: TlsAcceptor,
}

impl Default for Authority {
    fn default() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Test authority");
        (params.is_ca, params.key_usages) =
            (IsCa::Ca(BasicConstraints::Unconstrained), vec![KeyUsagePurpose::KeyCertSign]);
        let (issuer, key) =
            (CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
        let leaf = CertificateParams::new(
            ["127.0.0.1", "service.test", "api.anthropic.com", "api.openai.com"].map(String::from),
        )
        .unwrap()
        .signed_by(&key, &issuer)
        .unwrap();
        let folder = Scratch::default();
        write_files(&folder, &[("ca.pem", &issuer.pem()), ("tls.pem", &leaf.pem()), ("tls.key", &key.serialize_pem())]);
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = config.with_single_cert(vec![leaf.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
        Self { folder, acceptor: Arc::new(config.unwrap()).into() }
    }
}

impl Authority {
    pub fn path(&self, file: &str) -> String {
        self.folder.join(file).display().to_string()
    }

    /// An `[outbound]` table that more keys can follow.
    pub fn config(&self) -> String {
        format!("[outbound]\nca_file = '{}'\n", self.path("ca.pem"))
    }

    /// Serves TLS in front of a plain server.
    pub async fn front(&self, plain: &Listening) -> Listening {
        self.front_of(plain.port).await
    }

    pub async fn front_of(&self, behind: u16) -> Listening {
        let (listener, acceptor) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), self.acceptor.clone());
        let port = listener.local_addr().unwrap().port();
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let handshake = acceptor.accept(client);
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(
                        &mut handshake.await?,
                        &mut TcpStream::connect(("127.0.0.1", behind)).await?,
                    )
                    .await
                });
            }
        });
        Listening { url: format!("https://127.0.0.1:{port}"), port, _task: AbortOnDropHandle::new(task) }
    }
}
