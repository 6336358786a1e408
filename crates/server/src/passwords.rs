//! Passwords, and the limit on guessing them.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use sousa_api::{Code, Refusal};
use sousa_model::units;
use tokio::sync::Semaphore;

use crate::app::blocking;
use crate::listen::Peer;

const WINDOW: Duration = Duration::from_mins(15);

/// With Argon2id.
pub fn hash(password: &str) -> String {
    Argon2::default().hash_password(password.as_bytes()).expect("the defaults are valid").to_string()
}

/// Failures are counted for a user from an address, so that a stranger cannot easily lock anyone out; and, with more
/// room, for the address and for the user alone.
type Counter = (Option<String>, Option<Peer>);

pub struct Gate {
    most: usize,
    failures: Mutex<HashMap<Counter, (usize, Instant)>>,
    /// Each hash takes a core and 19 MiB.
    hashing: Semaphore,
}

impl Gate {
    pub fn new(most: usize) -> Gate {
        Gate { most, failures: Mutex::default(), hashing: Semaphore::new(1) }
    }

    pub async fn hash(&self, field: &str, password: String) -> Result<String, Refusal> {
        if !(8..=1000).contains(&password.chars().count()) {
            return Err(Refusal::invalid(field, "a password has 8 to 1000 characters; choose another"));
        }
        let _permit = self.hashing.acquire().await;
        Ok(blocking(move || hash(&password)).await)
    }

    /// Takes as long for a user who has no hash as for one who has.
    pub async fn verify(
        &self,
        user: &str,
        peer: Peer,
        password: String,
        known: Option<String>,
    ) -> Result<bool, Refusal> {
        let user = Some(sousa_store::digest(user));
        let counters = [((user.clone(), Some(peer)), 1), ((None, Some(peer)), 10), ((user, None), 20)];
        let failures = || self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        // One at a time, so that guesses sent together are counted too.
        let _permit = self.hashing.acquire().await;
        failures().retain(|_, (_, since)| since.elapsed() < WINDOW);
        if let Some((_, since)) = counters.iter().find_map(|(counter, room)| {
            failures().get(counter).copied().filter(|(count, _)| *count >= self.most.saturating_mul(*room))
        }) {
            return Err(Code::TooManyAttempts
                .because(format!(
                    "signing in has failed too often; try again in {}",
                    units::duration(WINDOW.saturating_sub(since.elapsed()))
                ))
                .at("user"));
        }
        let is_right = blocking(move || match known.as_deref().map(PasswordHash::new) {
            Some(Ok(known)) => Argon2::default().verify_password(password.as_bytes(), &known).is_ok(),
            _ => std::hint::black_box(hash(&password)).is_empty(),
        })
        .await;
        match is_right {
            true => _ = failures().remove(&counters[0].0),
            false => counters
                .into_iter()
                .for_each(|(counter, _)| failures().entry(counter).or_insert((0, Instant::now())).0 += 1),
        }
        Ok(is_right)
    }
}
