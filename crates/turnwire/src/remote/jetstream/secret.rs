use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey},
    digest::{SHA256, digest},
};

/// What the two ends of a link share, and the bus does not know. It encrypts with AES-256-GCM.
pub struct Secret(RandomizedNonceKey);

impl Secret {
    /// How many bytes sealing adds.
    pub(super) const OVERHEAD: usize = NONCE_LEN + 16;

    /// Derives one from at least 16 random bytes. This is no place for a password.
    pub fn new(random: &[u8]) -> Self {
        let key = RandomizedNonceKey::new(&AES_256_GCM, digest(&SHA256, random).as_ref());
        Self(key.expect("a digest has a key's length"))
    }

    /// Encrypts a message, such as the one that asks the peer for the link.
    pub fn seal(&self, purpose: &str, mut message: Vec<u8>) -> Vec<u8> {
        let nonce = self.0.seal_in_place_append_tag(Aad::from(purpose), &mut message);
        message.extend_from_slice(nonce.expect("no message is 64 GiB long").as_ref());
        message
    }

    /// The message, if it was sealed with this secret for this purpose, and is unchanged.
    pub fn open(&self, purpose: &str, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (message, nonce) = sealed.split_last_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let length = self.0.open_in_place(nonce, Aad::from(purpose), message).ok()?.len();
        sealed.truncate(length);
        Some(sealed)
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Secret")
    }
}
