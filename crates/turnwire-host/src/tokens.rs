//! Tokens: PASETO v4.public, checked offline at one place that fails closed.

mod codes;

use std::{
    collections::HashMap,
    fs, io,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use pasetors::{
    Public,
    keys::{AsymmetricKeyPair, AsymmetricPublicKey, AsymmetricSecretKey, Generate},
    paserk::FormatAsPaserk,
    token::UntrustedToken,
    version4::{PublicToken, V4},
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    Access,
    unix::files::{private_folder, sync_folder},
};
pub use codes::CODE_LIFETIME;

/// Signed with each token but not sent, so that no other use of the key can make one.
const PURPOSE: &[u8] = b"turnwire access 1";
const MAX_TOKEN_BYTES: usize = 4096;
const MAX_VERIFIED: usize = 4096;
/// How often a live connection's token is checked again.
const RECHECK: Duration = Duration::from_secs(2);

/// What a token allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Reading.
    View,
    /// Prompting and answering too, which is as strong as a shell.
    Drive,
}

/// What a token says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claims {
    /// Its id, by which it is listed and revoked.
    #[serde(rename = "jti")]
    pub id: String,
    /// What it allows.
    pub scope: Scope,
    /// The only session that it reaches.
    pub session: Option<String>,
    /// That session's journal, since a later session may get the same id. Without it, the token
    /// reaches only a session that began no later than the token was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<String>,
    /// When it was made.
    #[serde(rename = "iat")]
    pub issued: Timestamp,
    /// When it stops working.
    #[serde(rename = "exp")]
    pub expires: Timestamp,
    /// The sign-in code that it was exchanged for, if another machine made that. The token works
    /// only where that machine is trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
}

/// What a new token is to allow.
#[derive(Clone, Debug)]
pub struct Grant {
    /// Whether it only reads.
    pub scope: Scope,
    /// The only session that it reaches.
    pub session: Option<String>,
    /// The `journal` in that session's first record.
    pub journal: Option<String>,
    /// How long it works.
    pub lifetime: Duration,
}

impl Claims {
    /// The rights that it gives.
    pub fn access(&self) -> Access {
        Access { may_drive: self.scope == Scope::Drive, session: self.session.clone() }
    }
}

/// A host's key, and its lists of issued and revoked tokens. Tokens themselves are never stored.
#[derive(Clone)]
pub struct Tokens {
    folder: PathBuf,
    secret: AsymmetricSecretKey<V4>,
    /// Our own first.
    trusted: Vec<AsymmetricPublicKey<V4>>,
    /// Good signatures, by the token's hash. HTTP shows its token with every message.
    verified: Arc<Mutex<HashMap<[u8; 32], Claims>>>,
}

impl Tokens {
    /// Whether a host's state folder has a key yet.
    pub fn exist(state: &Path) -> bool {
        state.join("tokens/key").exists()
    }

    /// Opens those of a host's state folder, and makes the key if there is none.
    pub fn open(state: &Path) -> io::Result<Self> {
        let folder = private_folder(&state.join("tokens"))?;
        let path = folder.join("key");
        if !path.exists() {
            let pair = AsymmetricKeyPair::<V4>::generate().map_err(io::Error::other)?;
            // Of two processes that get here at once, the first wins and both read its key.
            write_once(&path, paserk(&pair.secret).as_bytes())?;
        }
        let damaged = |_| {
            io::Error::other(format!(
                "{} is no key; remove it to make a new one, which ends all tokens",
                path.display()
            ))
        };
        let secret = AsymmetricSecretKey::<V4>::try_from(fs::read_to_string(&path)?.trim())
            .map_err(damaged)?;
        Ok(Self {
            trusted: vec![AsymmetricPublicKey::try_from(&secret).map_err(damaged)?],
            folder,
            secret,
            verified: Arc::default(),
        })
    }

    /// The public key, for another host to [`trust`](Self::trust).
    pub fn public_key(&self) -> String {
        paserk(&self.trusted[0])
    }

    /// Also accepts the tokens of another host's key.
    pub fn trust(&mut self, key: &str) -> io::Result<()> {
        let invalid = |_| {
            io::Error::other(
                "that is no public key; `turnwire token key` prints one, which starts with k4.public",
            )
        };
        self.trusted.push(AsymmetricPublicKey::try_from(key.trim()).map_err(invalid)?);
        // Earlier clones do not trust it, so they must not share what it vouches for.
        self.verified = Arc::default();
        Ok(())
    }

    /// Makes a token that names no journal. For one session, [`issue`](Self::issue) does not depend
    /// on clocks to tell it from a later session.
    pub fn create(
        &self,
        scope: Scope,
        session: Option<String>,
        lifetime: Duration,
    ) -> io::Result<(String, Claims)> {
        self.issue(Grant { scope, session, journal: None, lifetime })
    }

    /// Makes a token.
    pub fn issue(&self, grant: Grant) -> io::Result<(String, Claims)> {
        let claims = self.record(grant)?;
        Ok((self.sign(&claims, PURPOSE)?, claims))
    }

    /// Makes a new token's claims, and adds them to the list.
    fn record(&self, grant: Grant) -> io::Result<Claims> {
        let Grant { scope, session, journal, lifetime } = grant;
        let (id, issued) =
            (format!("{:.16}", uuid::Uuid::new_v4().simple().to_string()), Timestamp::now());
        let expires = issued
            .checked_add(lifetime)
            .map_err(|_| io::Error::other("that lifetime is too long"))?;
        let claims = Claims { id, scope, session, journal, issued, expires, code: None };
        let json = serde_json::to_vec(&claims)?;
        write_once(&private_folder(&self.folder.join("issued"))?.join(&claims.id), &json)?;
        Ok(claims)
    }

    fn sign(&self, claims: &Claims, purpose: &[u8]) -> io::Result<String> {
        let json = serde_json::to_vec(claims)?;
        PublicToken::sign(&self.secret, &json, None, Some(purpose)).map_err(io::Error::other)
    }

    /// The claims of a token that works now. No refusal says why.
    pub fn check(&self, token: &str) -> Option<Claims> {
        let hash = Sha256::digest(token).into();
        let known = self.verified.lock().get(&hash).cloned();
        let claims = known.or_else(|| self.verify(token)).filter(|it| self.still_holds(it))?;
        let mut verified = self.verified.lock();
        if verified.len() >= MAX_VERIFIED {
            verified.clear();
        }
        Some(verified.entry(hash).or_insert(claims).clone())
    }

    /// Whether a token that was checked earlier still works.
    pub fn still_holds(&self, claims: &Claims) -> bool {
        Timestamp::now() < claims.expires && !self.is_revoked(&claims.id)
    }

    /// Any doubt counts as yes.
    pub fn is_revoked(&self, id: &str) -> bool {
        !is_id(id) || self.folder.join("revoked").join(id).try_exists().unwrap_or(true)
    }

    fn verify(&self, token: &str) -> Option<Claims> {
        let claims = Self::read_signed(token, PURPOSE, &self.trusted)?;
        if let Some(code) = &claims.code {
            self.claims_in_code(code)?;
        }
        Some(claims)
    }

    /// The claims that one of these keys has signed for this purpose.
    fn read_signed(
        token: &str,
        purpose: &[u8],
        keys: &[AsymmetricPublicKey<V4>],
    ) -> Option<Claims> {
        let token = UntrustedToken::<Public, V4>::try_from(
            Some(token).filter(|it| it.len() <= MAX_TOKEN_BYTES)?,
        )
        .ok()?;
        let trusted = keys
            .iter()
            .find_map(|key| PublicToken::verify(key, &token, None, Some(purpose)).ok())?;
        serde_json::from_str(trusted.payload()).ok()
    }

    /// Revokes a token, given itself or the id of one that was made here, and gives its id. Another
    /// host's token is revoked on this host only.
    pub fn revoke(&self, token_or_id: &str) -> io::Result<String> {
        let text = token_or_id.trim();
        let unverified = UntrustedToken::<Public, V4>::try_from(text).ok();
        let claims = unverified
            .and_then(|token| serde_json::from_slice::<Claims>(token.untrusted_payload()).ok());
        let issued_here = || {
            (is_id(text) && self.folder.join("issued").join(text).exists()).then(|| text.to_owned())
        };
        let id = claims.map(|claims| claims.id).filter(|id| is_id(id)).or_else(issued_here);
        let id = id.ok_or_else(|| {
            io::Error::other("that is neither a token nor an id from `turnwire token ls`")
        })?;
        self.revoke_id(&id).map(|()| id)
    }

    /// Revokes the token with this id, wherever it was made.
    pub(crate) fn revoke_id(&self, id: &str) -> io::Result<()> {
        let path = private_folder(&self.folder.join("revoked"))?.join(id);
        if is_id(id) && !path.exists() { write_once(&path, b"") } else { Ok(()) }
    }

    /// The ids of the revoked tokens.
    #[cfg(feature = "cluster")]
    pub(crate) fn revoked(&self) -> Vec<String> {
        let files = fs::read_dir(self.folder.join("revoked")).into_iter().flatten().flatten();
        files
            .filter_map(|file| file.file_name().into_string().ok())
            .filter(|id| is_id(id))
            .collect()
    }

    /// Waits until a token that was checked earlier has expired or been revoked.
    pub(crate) async fn lapse(&self, claims: &Claims) {
        while self.still_holds(claims) {
            tokio::time::sleep(RECHECK).await;
        }
    }

    /// The tokens that were made here, oldest first.
    pub fn list(&self) -> io::Result<Vec<Claims>> {
        let files = fs::read_dir(private_folder(&self.folder.join("issued"))?)?.flatten();
        let mut tokens: Vec<Claims> = files
            .filter_map(|file| serde_json::from_slice(&fs::read(file.path()).ok()?).ok())
            .collect();
        tokens.sort_by_key(|claims| claims.issued);
        Ok(tokens)
    }
}

impl std::fmt::Debug for Tokens {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Tokens").field(&self.folder).finish()
    }
}

fn is_id(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn paserk(key: &impl FormatAsPaserk) -> String {
    let mut text = String::new();
    key.fmt(&mut text).expect("a string takes any text");
    text
}

/// Makes a private file whole and for good, unless it exists.
pub(crate) fn write_once(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_new(path, bytes).map(drop)
}

/// The same, and says whether this call made it.
fn write_new(path: &Path, bytes: &[u8]) -> io::Result<bool> {
    let folder = path.parent().expect("it is in a folder");
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(refused) if refused.error.kind() != io::ErrorKind::AlreadyExists => Err(refused.error),
        persisted => sync_folder(folder).map(|()| persisted.is_ok()),
    }
}
