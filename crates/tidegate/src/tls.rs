//! The one set-up of TLS. Its provider is its own: none is installed for the process, and none need be.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;

/// Which servers a client believes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Trust {
    /// Those that the system does. Loading its certificates is slow, and fails where there are none.
    System,
    /// None, for a client that will not use TLS.
    Nobody,
    /// Any: the connection is encrypted, but the server is not identified.
    Anyone,
    /// Those whose certificate is one of `roots`, or is signed by one.
    Roots {
        /// The certificates.
        roots: Vec<CertificateDer<'static>>,
        /// The certificate must also be for the server's name.
        checks_name: bool,
    },
}

impl Trust {
    /// Trust in the certificates of a PEM file.
    pub fn in_file(path: &Path, checks_name: bool) -> Result<Self, pem::Error> {
        let roots: Vec<_> = CertificateDer::pem_file_iter(path)?.collect::<Result<_, _>>()?;
        if roots.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(Self::Roots { roots, checks_name }) }
    }
}

/// The settings of a client.
pub fn client_config(trust: Trust) -> Result<ClientConfig, Error> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds quickly and without cmake"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let tls = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = match trust {
        Trust::System => tls.with_platform_verifier()?,
        Trust::Nobody => tls.with_root_certificates(RootCertStore::empty()),
        trust => tls.dangerous().with_custom_certificate_verifier(Arc::new(Verifier { trust, algorithms })),
    };
    Ok(tls.with_no_client_auth())
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Trust::Roots { roots, checks_name } = &self.trust {
            let parsed = ParsedCertificate::try_from(own)?;
            // A self-signed certificate is usually marked as an authority's, which a chain may not end in.
            if !roots.iter().any(|root| root == own) {
                let mut store = RootCertStore::empty();
                store.add_parsable_certificates(roots.iter().cloned());
                verify_server_cert_signed_by_trust_anchor(&parsed, &store, chain, now, self.algorithms.all)?;
            }
            if *checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
