//! Encryption at rest. The keys lie in the home and never in the database, so a dump of that gives nothing away.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, Generate, KeyInit};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use sha2::{Digest, Sha256};

use crate::error::At;
use crate::{Home, Result};

/// A key a line. The first one seals; the others came with backups, and open what those hold.
pub struct Vault {
    keys: Vec<String>,
}

/// 256 random bits, in hexadecimal.
pub fn random_text() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    hex::encode(bytes)
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Vault {
    /// Makes the first key if there is none.
    pub fn open(home: &Home) -> Result<Vault> {
        Vault::open_with(home, "")
    }

    /// Also adds the keys of another key file.
    pub(crate) fn open_with(home: &Home, others: &str) -> Result<Vault> {
        let own = match std::fs::read_to_string(home.keys()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            text => text.at(&home.keys())?,
        };
        let mut keys: Vec<String> = own.split_whitespace().map(String::from).collect();
        let known = keys.len();
        keys.extend(keys.is_empty().then(random_text));
        keys.extend(others.split_whitespace().filter(|key| !own.contains(key)).map(String::from));
        if keys.len() > known {
            Home::write(&home.keys(), (keys.join("\n") + "\n").as_bytes())?;
        }
        Ok(Vault { keys })
    }

    pub fn seal(&self, text: &str) -> String {
        let nonce = XNonce::generate();
        let sealed =
            cipher(&self.keys[0]).encrypt(&nonce, text.as_bytes()).expect("it is not hundreds of gigabytes long");
        BASE64_STANDARD.encode([&nonce[..], &sealed].concat())
    }

    /// Nothing, if none of the keys is the one that sealed it.
    pub fn unseal(&self, sealed: &str) -> Option<String> {
        let bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk::<24>()?;
        String::from_utf8(self.keys.iter().find_map(|key| cipher(key).decrypt(nonce.into(), sealed).ok())?).ok()
    }

    /// A name that no one without the key can foresee.
    pub fn name_for(&self, what: &str) -> String {
        digest(format!("{} {what}", self.keys[0]))[..16].to_owned()
    }
}

fn cipher(key: &str) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new(&Sha256::digest(key))
}
