//! Keeps secrets out of a stream, however the stream is cut into writes.

use std::io::{self, Write};

use memchr::memmem;

const STARS: &[u8] = b"***";
/// A stream that ends with this much of a secret's start was most likely cut off inside it.
const TELLING: usize = 8;

pub struct Mask {
    secrets: Vec<String>,
    /// The end of the stream so far, if it may be the start of a secret.
    held: Vec<u8>,
    /// How much of `held` is known to belong to a secret, whose stars are out already.
    covered: usize,
}

impl Mask {
    pub fn new(secrets: &[String]) -> Mask {
        Mask { secrets: secrets.to_vec(), held: Vec::new(), covered: 0 }
    }

    pub fn is_in(secrets: &[String], bytes: &[u8]) -> bool {
        secrets.iter().any(|secret| memmem::find(bytes, secret.as_bytes()).is_some())
    }

    pub fn pass(&mut self, bytes: &[u8], out: &mut dyn FnMut(&[u8])) {
        if self.secrets.is_empty() {
            return out(bytes);
        }
        let mut text = std::mem::take(&mut self.held);
        text.extend(bytes);
        let unfinished =
            |secret: &String| (1..secret.len()).rev().find(|&length| text.ends_with(&secret.as_bytes()[..length]));
        let end = text.len() - self.secrets.iter().filter_map(unfinished).max().unwrap_or(0);

        // Secrets may overlap each other and themselves, and no part of any may show.
        let mut found = Vec::new();
        for secret in &self.secrets {
            let next = |from: usize| memmem::find(&text[from..], secret.as_bytes()).map(|at| from + at);
            found.extend(
                std::iter::successors(next(0), |at| next(at + 1))
                    .filter(|&at| at < end)
                    .map(|at| (at, at + secret.len())),
            );
        }
        found.sort_unstable();
        let (mut done, mut passed) = (self.covered, Vec::with_capacity(text.len()));
        for (start, stop) in found {
            if start >= done {
                passed.extend(text[done..start].iter().chain(STARS));
            }
            done = done.max(stop);
        }
        passed.extend(&text[done.min(end)..end]);
        (self.held, self.covered) = (text.split_off(end), done.saturating_sub(end));
        out(&passed);
    }

    pub fn finish(&mut self, out: &mut dyn FnMut(&[u8])) {
        let held = std::mem::take(&mut self.held);
        match held.len() >= TELLING || Mask::is_in(&self.secrets, &held) {
            true if self.covered == 0 => out(STARS),
            true => {}
            false => out(&held[self.covered.min(held.len())..]),
        }
    }

    pub fn text(secrets: &[String], text: &str) -> String {
        let (mut mask, mut masked) = (Mask::new(secrets), Vec::new());
        mask.pass(text.as_bytes(), &mut |bytes| masked.extend(bytes));
        mask.finish(&mut |bytes| masked.extend(bytes));
        String::from_utf8_lossy(&masked).into_owned()
    }
}

/// Refuses what must be stored as it is, if that holds a secret.
pub struct Guarded<'a, W> {
    out: W,
    secrets: &'a [String],
    /// The end of what was written, which a secret may start in.
    window: Vec<u8>,
}

impl<'a, W> Guarded<'a, W> {
    pub fn new(out: W, secrets: &'a [String]) -> Guarded<'a, W> {
        Guarded { out, secrets, window: Vec::new() }
    }
}

impl<W: Write> Write for Guarded<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(longest) = self.secrets.iter().map(String::len).max() {
            self.window.extend(bytes);
            if Mask::is_in(self.secrets, &self.window) {
                return Err(io::Error::other("one holds a secret; let the later task name the secret itself"));
            }
            self.window.drain(..self.window.len().saturating_sub(longest));
        }
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::Mask;

    #[test]
    fn no_cut_of_the_stream_shows_any_part_of_a_secret() {
        let secrets = ["hunter2", "ter2000", "abab", "密码\n第二行", "a-long-token-value"].map(String::from);
        let text = "hunt hunter2, hunter2000; ababab aba 密码\n第二行 密码\n a-long-token";
        for size in 1..=text.len() {
            let (mut mask, mut masked) = (Mask::new(&secrets), Vec::new());
            text.as_bytes().chunks(size).for_each(|chunk| mask.pass(chunk, &mut |bytes| masked.extend(bytes)));
            mask.finish(&mut |bytes| masked.extend(bytes));
            assert_eq!(String::from_utf8(masked).unwrap(), "hunt ***, ***; *** aba *** 密码\n ***", "chunks of {size}");
        }
        assert_eq!(Mask::text(&secrets, "ends with hun"), "ends with hun");
    }
}
