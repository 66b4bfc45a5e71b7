//! Both ends of the TLS that the gateway terminates.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::{ClientConfig, DigitallySignedStruct, Error, ServerConfig, SignatureScheme};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// Its key exists only in this process's memory, and only sandboxes are shown its certificate.
pub struct Tls {
    authority: CertifiedIssuer<'static, KeyPair>,
    extra_roots: Vec<CertificateDer<'static>>,
    /// Reading the machine's roots is slow, and most hosts never need them.
    connector: OnceLock<Result<TlsConnector, String>>,
}

impl Tls {
    pub fn new(ca_file: Option<&Path>) -> io::Result<Self> {
        let roots = ca_file.map(|file| CertificateDer::pem_file_iter(file)?.collect()).transpose();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Glovebox gateway");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = KeyPair::generate().and_then(|key| CertifiedIssuer::self_signed(params, key));
        Ok(Self {
            authority: authority.map_err(io::Error::other)?,
            extra_roots: roots.map_err(io::Error::other)?.unwrap_or_default(),
            connector: OnceLock::new(),
        })
    }

    pub fn authority_der(&self) -> &[u8] {
        self.authority.der()
    }

    pub fn acceptor_for(&self, names: Vec<String>) -> io::Result<TlsAcceptor> {
        let issue = || {
            let mut params = CertificateParams::new(names)?;
            let key = KeyPair::generate()?;
            params.use_authority_key_identifier_extension = true;
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            Ok::<_, rcgen::Error>((params.signed_by(&key, &self.authority)?, key))
        };
        let (certificate, key) = issue().map_err(io::Error::other)?;
        tls_acceptor(&certificate, &key)
    }

    pub fn connector(&self) -> io::Result<TlsConnector> {
        let build = || {
            let provider = Arc::new(aws_lc_rs::default_provider());
            let verifier =
                rustls_platform_verifier::Verifier::new_with_extra_roots(self.extra_roots.clone(), provider.clone())?;
            let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
            // "Dangerous" only in that it is not rustls's built-in verifier; it checks chain and name.
            let config = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
            Ok::<_, tokio_rustls::rustls::Error>(Arc::new(config).into())
        };
        self.connector.get_or_init(|| build().map_err(|error| error.to_string())).clone().map_err(io::Error::other)
    }
}

pub fn tls_acceptor(certificate: &rcgen::Certificate, key: &KeyPair) -> io::Result<TlsAcceptor> {
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(vec![certificate.der().clone()], key));
    Ok(Arc::new(config.map_err(io::Error::other)?).into())
}

/// Encrypts, but takes any certificate. That is what PostgreSQL's `sslmode=require` means.
pub fn connector_without_check() -> io::Result<TlsConnector> {
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let verifier = Arc::new(AnyCertificate(aws_lc_rs::default_provider()));
    Ok(Arc::new(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth()).into())
}

#[derive(Debug)]
struct AnyCertificate(CryptoProvider);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    // A signature by an unchecked key proves nothing, and checking it would refuse the old certificates that such servers have.
    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
