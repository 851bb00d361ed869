//! Forwards a client's TLS identity to the broker, so that ACLs keep working.
//!
//! The proxy cannot present a client's certificate, because it lacks the private key. It issues a
//! short-lived certificate with the same names instead. The subject is copied as DER: certificate
//! builders reorder or merge repeated attributes, which would change the principal.

use std::time::{Duration, SystemTime};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use rustls::SignatureScheme;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, alg_id};
use rustls::sign::CertifiedKey;
use x509_cert::Certificate;
use x509_cert::der::asn1::{Any, BitStringRef, ObjectIdentifier, OctetString, UintRef};
use x509_cert::der::oid::db::rfc5280::{
    ID_CE_AUTHORITY_KEY_IDENTIFIER, ID_CE_EXT_KEY_USAGE, ID_CE_SUBJECT_ALT_NAME, ID_KP_CLIENT_AUTH,
};
use x509_cert::der::{Decode, Encode, Tag, TagNumber};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{AuthorityKeyIdentifier, BasicConstraints, SubjectKeyIdentifier};
use x509_cert::time::Time;

use super::provider::create_crypto_provider;

const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(3600);
/// How long an issued certificate is reused for a client's new connections.
pub(super) const CERTIFICATE_CACHE_TTL: Duration = Duration::from_secs(600);
const CLOCK_SKEW: Duration = Duration::from_secs(300);

pub(super) struct CertificateIssuer {
    ca: CertifiedKey,
    issuer: Vec<u8>,
    /// Extensions that every issued certificate has.
    common_extensions: Vec<Extension>,
}

#[derive(Debug, thiserror::Error)]
pub enum CertificateIssuanceError {
    #[error("the certificate is not a CA's; give one with basicConstraints CA:TRUE")]
    NotCa,
    #[error("the CA's key must be RSA, ECDSA (P-256 or P-384) or Ed25519")]
    UnsupportedKeyType,
    #[error("key generation failed")]
    Crypto(#[from] aws_lc_rs::error::Unspecified),
    #[error("a certificate cannot be parsed: {0}")]
    Der(#[from] x509_cert::der::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}

impl CertificateIssuer {
    pub(super) fn new(ca: CertifiedKey) -> Result<Self, CertificateIssuanceError> {
        let certificate = Certificate::from_der(ca.end_entity_cert()?)?;
        let certificate = certificate.tbs_certificate();
        if certificate
            .get_extension::<BasicConstraints>()?
            .is_some_and(|(_, constraints)| !constraints.ca)
        {
            return Err(CertificateIssuanceError::NotCa);
        }
        let issuer = certificate.subject().to_der()?;
        let client_auth = vec![ID_KP_CLIENT_AUTH];
        let mut common_extensions = vec![encode_x509_extension(ID_CE_EXT_KEY_USAGE, &client_auth)?];
        // Strict verification (RFC 5280, section 4.2.1.1) requires the issuer's key identifier.
        if let Some((_, SubjectKeyIdentifier(key_id))) = certificate.get_extension()? {
            let authority = AuthorityKeyIdentifier {
                key_identifier: Some(key_id),
                ..Default::default()
            };
            common_extensions.push(encode_x509_extension(
                ID_CE_AUTHORITY_KEY_IDENTIFIER,
                &authority,
            )?);
        }
        let certificate_issuer = Self {
            ca,
            issuer,
            common_extensions,
        };
        certificate_issuer.select_signature_algorithm()?;
        Ok(certificate_issuer)
    }

    /// Generates a key and a certificate with the names in `client`, valid for client
    /// authentication only.
    pub(super) fn issue_certificate(
        &self,
        client: &CertificateDer<'_>,
    ) -> Result<CertifiedKey, CertificateIssuanceError> {
        let client = Certificate::from_der(client)?;
        let client = client.tbs_certificate();
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING)?;
        let (signer, algorithm) = self.select_signature_algorithm()?;
        let mut serial = [0; 16];
        aws_lc_rs::rand::fill(&mut serial)?;
        let now = SystemTime::now();
        let encode_time = |time: SystemTime| Time::try_from(time)?.to_der();
        let mut extensions = self.common_extensions.clone();
        let client_extensions = client.extensions().into_iter().flatten();
        extensions.extend(
            client_extensions
                .filter(|extension| extension.extn_id == ID_CE_SUBJECT_ALT_NAME)
                .cloned(),
        );

        // RFC 5280, section 4.1.
        let tbs_certificate = encode_der_sequence(&[
            &encode_der_tagged_value(0, 2u8.to_der()?)?,
            &UintRef::new(&serial)?.to_der()?,
            &algorithm,
            &self.issuer,
            &encode_der_sequence(&[
                &encode_time(now - CLOCK_SKEW)?,
                &encode_time(now + CERTIFICATE_LIFETIME)?,
            ])?,
            &client.subject().to_der()?,
            key.public_key().as_der()?.as_ref(),
            &encode_der_tagged_value(3, extensions.to_der()?)?,
        ])?;
        let signature = BitStringRef::from_bytes(&signer.sign(&tbs_certificate)?)?.to_der()?;
        let leaf = encode_der_sequence(&[&tbs_certificate, &algorithm, &signature])?;

        let chain = [leaf.into()]
            .into_iter()
            .chain(self.ca.cert.iter().cloned());
        let key = PrivatePkcs8KeyDer::from(key.to_pkcs8v1()?.as_ref().to_vec());
        Ok(CertifiedKey::from_der(
            chain.collect(),
            key.into(),
            &create_crypto_provider(),
        )?)
    }

    /// Returns a signer for the CA's key, and its DER-encoded algorithm identifier.
    fn select_signature_algorithm(
        &self,
    ) -> Result<(Box<dyn rustls::sign::Signer>, Vec<u8>), CertificateIssuanceError> {
        let algorithms = [
            (SignatureScheme::ECDSA_NISTP256_SHA256, alg_id::ECDSA_SHA256),
            (SignatureScheme::ECDSA_NISTP384_SHA384, alg_id::ECDSA_SHA384),
            (SignatureScheme::RSA_PKCS1_SHA256, alg_id::RSA_PKCS1_SHA256),
            (SignatureScheme::ED25519, alg_id::ED25519),
        ];
        let (signer, id) = (algorithms.iter())
            .find_map(|(scheme, id)| Some((self.ca.key.choose_scheme(&[*scheme])?, id)))
            .ok_or(CertificateIssuanceError::UnsupportedKeyType)?;
        Ok((signer, encode_der_sequence(&[id])?))
    }
}

fn encode_der_sequence(parts: &[&[u8]]) -> x509_cert::der::Result<Vec<u8>> {
    Any::new(Tag::Sequence, parts.concat())?.to_der()
}

fn encode_der_tagged_value(number: u32, content: Vec<u8>) -> x509_cert::der::Result<Vec<u8>> {
    let tag = Tag::ContextSpecific {
        constructed: true,
        number: TagNumber(number),
    };
    Any::new(tag, content)?.to_der()
}

fn encode_x509_extension(
    id: ObjectIdentifier,
    value: &impl Encode,
) -> x509_cert::der::Result<Extension> {
    Ok(Extension {
        extn_id: id,
        critical: false,
        extn_value: OctetString::new(value.to_der()?)?,
    })
}
