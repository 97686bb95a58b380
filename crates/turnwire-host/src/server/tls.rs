//! The server's certificate, which follows its files.

use std::{
    fmt::Display,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{task::spawn_blocking, time::sleep};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig, crypto,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// A certificate and its key. Clones are the same, and are renewed together.
#[derive(Clone)]
pub struct Tls {
    files: Arc<PemFiles>,
    in_use: Arc<Mutex<Identity>>,
}

struct Identity {
    pem: Pem,
    acceptor: TlsAcceptor,
}

struct PemFiles {
    chain: PathBuf,
    key: PathBuf,
}

#[derive(Clone, PartialEq)]
struct Pem {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Tls {
    /// Reads a chain and its private key from PEM files.
    pub fn load(chain: &Path, key: &Path) -> io::Result<Self> {
        let files = PemFiles { chain: chain.into(), key: key.into() };
        let identity = files.read().and_then(|pem| files.parse(pem)).map_err(io::Error::other)?;
        Ok(Self { files: Arc::new(files), in_use: Arc::new(Mutex::new(identity)) })
    }

    /// Watches the files for ever, and gives new sockets what they hold within five seconds of a
    /// change. `report` hears once of each change. After an error the earlier pair stays in use.
    pub async fn follow_renewals(self, mut report: impl FnMut(io::Result<()>)) {
        let mut handled = Ok(self.in_use.lock().pem.clone());
        let mut previous = handled.clone();
        loop {
            sleep(CHECK_INTERVAL).await;
            let files = self.files.clone();
            let Ok(found) = spawn_blocking(move || files.read()).await else { continue };
            // A chain that is still being written may look whole, so the files must have settled.
            if found == previous && found != handled {
                handled = found.clone();
                let renewed = found.clone().and_then(|pem| self.files.parse(pem));
                report(renewed.map(|it| *self.in_use.lock() = it).map_err(io::Error::other));
            }
            previous = found;
        }
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.in_use.lock().acceptor.clone()
    }
}

impl PemFiles {
    fn read(&self) -> Result<Pem, String> {
        let read = |path| fs::read(path).map_err(|error| fault(path, error));
        Ok(Pem { chain: read(&self.chain)?, key: read(&self.key)? })
    }

    fn parse(&self, pem: Pem) -> Result<Identity, String> {
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(&pem.chain)
            .collect::<Result<_, _>>()
            .map_err(|_| fault(&self.chain, "its PEM text is cut short or damaged"))?;
        if certificates.is_empty() {
            return Err(fault(&self.chain, "it holds no PEM certificate"));
        }
        let key = PrivateKeyDer::from_pem_slice(&pem.key)
            .map_err(|_| fault(&self.key, "no PEM private key was read"))?;
        // This also checks that the key is the certificate's.
        let config =
            ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .and_then(|it| it.with_no_client_auth().with_single_cert(certificates, key))
                .map_err(|error| fault(&self.chain, error))?;
        Ok(Identity { pem, acceptor: Arc::new(config).into() })
    }
}

fn fault(path: &Path, why: impl Display) -> String {
    format!("{}: {why}", path.display())
}
