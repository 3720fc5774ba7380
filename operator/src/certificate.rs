//! The data of a Secret with a job's certificate, and the making of one.
//!
//! The operator's own has an authority for that one job. A renewal keeps the authority, so old and new certificates
//! accept each other while the kubelets hand the new one out.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};
use riffle_protocol::tls::{FILES, Pem, Tls};

/// No pod mounts it.
const AUTHORITY_KEY: &str = "ca.key";
const RENEW_TIME: &str = "renew-time";
const LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
/// It is valid from a day earlier, for clocks that are behind.
const BACKDATING: SignedDuration = SignedDuration::from_hours(24);

/// It has no `Debug`, because it holds keys.
#[derive(Clone, PartialEq)]
pub struct Certificate(pub BTreeMap<String, ByteString>);

impl Certificate {
    /// One for `name`, signed by the authority of `earlier` if that has one.
    pub fn issue(name: &str, earlier: Option<&Self>, now: Timestamp) -> Result<Self, rcgen::Error> {
        let earlier_key = earlier.and_then(|it| KeyPair::from_pem(it.text(AUTHORITY_KEY)?).ok());
        let authority_key = earlier_key.map_or_else(KeyPair::generate, Ok)?;
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "Riffle job authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];

        let day = |time: Timestamp| {
            let date = time.to_zoned(TimeZone::UTC).date();
            date_time_ymd(date.year().into(), date.month().cast_unsigned(), date.day().cast_unsigned())
        };
        let (mut own, key) = (CertificateParams::new([name.to_owned()])?, KeyPair::generate()?);
        own.distinguished_name.push(DnType::CommonName, "Riffle job");
        (own.not_before, own.not_after) = (day(now - BACKDATING), day(now + LIFETIME));
        own.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        own.use_authority_key_identifier_extension = true;

        let [trusted, chain, private] = FILES;
        let data = [
            (trusted, authority.self_signed(&authority_key)?.pem()),
            (chain, own.signed_by(&key, &Issuer::from_params(&authority, &authority_key))?.pem()),
            (private, key.serialize_pem()),
            (AUTHORITY_KEY, authority_key.serialize_pem()),
            (RENEW_TIME, format!("{:.0}", now + LIFETIME / 2)),
        ];
        Ok(Self(data.into_iter().map(|(key, text)| (key.to_owned(), ByteString(text.into()))).collect()))
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.text(RENEW_TIME)
            .and_then(|time| time.trim().parse().ok())
            .is_none_or(|time: Timestamp| time <= now)
    }

    /// The files, if they can serve a job of this name.
    pub fn check(&self, name: &str) -> Result<Pem, String> {
        let mut pem = Pem(Default::default());
        for (content, file) in pem.0.iter_mut().zip(FILES) {
            content.clone_from(&self.0.get(file).ok_or_else(|| format!("it has no {file}"))?.0);
        }
        Tls::new(&pem, name).map(|_| pem)
    }

    fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(&self.0.get(key)?.0).ok()
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    const NAME: &str = "clicks-jobmanager.shop.svc";

    fn issue(name: &str, earlier: Option<&Certificate>, days_ago: i64) -> Certificate {
        Certificate::issue(name, earlier, Timestamp::now() - SignedDuration::from_hours(24 * days_ago))
            .unwrap()
    }

    fn with(certificate: &Certificate, file: &str, content: impl Into<Vec<u8>>) -> Certificate {
        let mut changed = certificate.clone();
        changed.0.insert(file.to_owned(), ByteString(content.into()));
        changed
    }

    /// Whether the server lets a client in that trusts it, and shows this certificate.
    async fn admits(server: &Certificate, client: &Certificate) -> bool {
        use rustls::pki_types::pem::PemObject;
        use rustls::pki_types::{CertificateDer, PrivateKeyDer};

        let server = Tls::new(&server.check(NAME).unwrap(), NAME).unwrap();
        let chain = vec![CertificateDer::from_pem_slice(&client.0["tls.crt"].0).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(&client.0["tls.key"].0).unwrap();
        let mut config = server.client_config();
        let shown = rustls::sign::CertifiedKey::from_der(chain, key, config.crypto_provider()).unwrap();
        config.client_auth_cert_resolver = std::sync::Arc::new(rustls::sign::SingleCertAndKey::from(shown));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut socket =
            TcpStream::connect(listener.local_addr().unwrap()).await.unwrap().into_std().unwrap();
        let client = tokio::task::spawn_blocking(move || {
            socket.set_nonblocking(false).unwrap();
            let mut client = rustls::ClientConnection::new(config.into(), NAME.try_into().unwrap()).unwrap();
            _ = client.complete_io(&mut socket);
            socket
        });
        let admitted = server.accept(listener.accept().await.unwrap().0).await;
        client.await.unwrap();
        admitted.is_ok()
    }

    #[tokio::test]
    async fn a_renewal_comes_long_before_the_end_and_old_and_new_accept_each_other() {
        let old = issue(NAME, None, 200);
        let new = issue(NAME, Some(&old), 0);
        assert!(old.is_due(Timestamp::now()) && !new.is_due(Timestamp::now()));
        assert!(old.0["tls.key"] != new.0["tls.key"]);
        assert!(admits(&old, &new).await && admits(&new, &old).await);
    }

    #[tokio::test]
    async fn another_authority_another_name_and_an_expired_certificate_are_refused() {
        let own = issue(NAME, None, 0);
        let sibling = issue("views-jobmanager.shop.svc", Some(&own), 0);
        for stranger in [issue(NAME, None, 0), sibling, issue(NAME, Some(&own), 400)] {
            assert!(!admits(&own, &stranger).await);
        }
    }

    #[test]
    fn files_are_taken_as_editors_save_them_and_unfit_ones_are_named() {
        let (own, other) = (issue(NAME, None, 0), issue(NAME, None, 0));
        for file in FILES {
            let saved = format!("\u{feff}{}\r\n\r\n", own.text(file).unwrap().replace('\n', "\r\n"));
            with(&own, file, saved).check(NAME).unwrap();
            assert!(with(&own, file, "hunter2").check(NAME).unwrap_err().starts_with(file));
        }
        for (unfit, why) in [
            (with(&own, "tls.key", other.text("tls.key").unwrap()), "tls.key cannot be used with tls.crt"),
            (with(&own, "ca.crt", other.text("ca.crt").unwrap()), "signed by ca.crt"),
            (issue("elsewhere", None, 0), NAME),
            (issue(NAME, None, 400), "expired"),
            (Certificate(BTreeMap::new()), "no ca.crt"),
        ] {
            let error = unfit.check(NAME).unwrap_err();
            assert!(error.contains(why), "{error}");
        }
    }
}
