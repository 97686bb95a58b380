//! Sign-in codes. A link stays in a browser's history, so one that may drive holds a code in place
//! of a token, and the page exchanges that once.
//!
//! A code is its token's claims, signed for another purpose. So it needs nothing stored where it is
//! redeemed, and revoking the token's id ends both.

use std::{io, time::Duration};

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::{Claims, Grant, PURPOSE, Tokens};

/// How long after it was made a code can be redeemed.
pub const CODE_LIFETIME: Duration = Duration::from_secs(600);
const CODE_PURPOSE: &[u8] = b"turnwire sign-in 1";

/// A code that can be redeemed, unless another request spends it first.
pub(crate) struct SignInCode {
    claims: Claims,
    /// The id that is revoked to spend it. A cluster spreads that like any revocation.
    pub spent_id: String,
}

impl Tokens {
    /// Makes a code that a server exchanges for the token of these claims, once and within
    /// [`CODE_LIFETIME`]. The token is listed from now on.
    pub fn issue_code(&self, grant: Grant) -> io::Result<(String, Claims)> {
        let claims = self.record(grant)?;
        Ok((self.sign(&claims, CODE_PURPOSE)?, claims))
    }

    /// `None` unless the code is good, fresh and unspent.
    pub(crate) fn check_code(&self, text: &str) -> Option<SignInCode> {
        let mut claims = self.claims_in_code(text)?;
        let digest = Sha256::digest(&claims.id);
        let spent_id: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let deadline = claims.issued.checked_add(CODE_LIFETIME).ok()?;
        if Timestamp::now() >= deadline || !self.still_holds(&claims) || self.is_revoked(&spent_id)
        {
            return None;
        }
        if Self::read_signed(text, CODE_PURPOSE, &self.trusted[..1]).is_none() {
            claims.code = Some(text.into());
        }
        Some(SignInCode { claims, spent_id })
    }

    /// The claims of a code that a trusted key signed, whether or not it can still be redeemed.
    pub(crate) fn claims_in_code(&self, text: &str) -> Option<Claims> {
        Self::read_signed(text, CODE_PURPOSE, &self.trusted)
    }

    /// Spends a code on this machine, and says whether this call was the first to do so.
    pub(crate) fn spend(&self, code: &SignInCode) -> io::Result<bool> {
        let folder = super::private_folder(&self.folder.join("revoked"))?;
        super::write_new(&folder.join(&code.spent_id), b"")
    }

    /// The token for a code that was just spent.
    pub(crate) fn token_for(&self, code: &SignInCode) -> io::Result<String> {
        self.sign(&code.claims, PURPOSE)
    }
}
