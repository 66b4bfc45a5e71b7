//! Lists of certificate authorities. Each has those that this machine trusts, those in a PEM file, and one more in DER.

use std::path::Path;
use std::time::UNIX_EPOCH;

use jks::{Certificate, KeyStore, TrustedCertificateEntry};

/// Java's own for such a store. It guards nothing, since certificates are public, and need not be given to read one.
const PASSWORD: &[u8] = b"changeit";

pub struct Authorities(Vec<Vec<u8>>);

impl Authorities {
    pub fn load(file: Option<&Path>, extra: Option<&[u8]>) -> Self {
        let found = [rustls_native_certs::load_native_certs(), rustls_native_certs::load_certs_from_paths(file, None)];
        let found = found.iter().flat_map(|found| &found.certs).map(|certificate| &certificate[..]);
        Self(extra.into_iter().chain(found).map(<[u8]>::to_vec).collect())
    }

    pub fn pem(&self) -> String {
        pem::encode_many(&Vec::from_iter(self.0.iter().map(|content| pem::Pem::new("CERTIFICATE", &content[..]))))
    }

    /// Java reads no PEM file of authorities, only a key store.
    pub fn for_java(&self) -> std::io::Result<Vec<u8>> {
        let mut store = KeyStore::new();
        for (number, content) in self.0.iter().cloned().enumerate() {
            let entry = TrustedCertificateEntry {
                creation_time: UNIX_EPOCH,
                certificate: Certificate { cert_type: "X.509".into(), content },
            };
            store.set_trusted_certificate_entry(&number.to_string(), entry).map_err(std::io::Error::other)?;
        }
        let mut bytes = Vec::new();
        store.store(&mut bytes, PASSWORD).map_err(std::io::Error::other)?;
        Ok(bytes)
    }
}
