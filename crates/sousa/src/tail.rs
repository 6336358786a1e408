//! The end of a log, found without reading the rest.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Where the last `lines` lines of a file start, looking back at most `reach` bytes.
pub fn start_of_last(file: &File, lines: usize, reach: u64) -> io::Result<u64> {
    let length = file.metadata()?.len();
    if lines == 0 {
        return Ok(length);
    }
    // The very last byte ends a line rather than starts one.
    let (mut end, floor, mut left) = (length.saturating_sub(1), length.saturating_sub(reach), lines);
    while end > floor {
        let start = end.saturating_sub(64 * 1024).max(floor);
        let mut block = vec![0; (end - start) as usize];
        file.read_exact_at(&mut block, start)?;
        for at in (0..block.len()).rev().filter(|&at| block[at] == b'\n') {
            left -= 1;
            if left == 0 {
                return Ok(start + at as u64 + 1);
            }
        }
        end = start;
    }
    Ok(floor)
}

/// The last lines of a log, made safe to show among other text. A log that does not exist has none.
pub fn last_lines(path: &Path, lines: usize) -> Vec<String> {
    const REACH: usize = 8 * 1024;
    let read = || {
        let (file, mut bytes) = (File::open(path)?, vec![0; REACH]);
        let count = file.read_at(&mut bytes, start_of_last(&file, lines, REACH as u64)?)?;
        io::Result::Ok(String::from_utf8_lossy(&bytes[..count]).into_owned())
    };
    // Of a line that redraws itself, such as a progress bar, only the last state counts.
    let clean =
        |line: &str| console::strip_ansi_codes(line.rsplit('\r').next().unwrap_or(line)).replace(char::is_control, " ");
    read().unwrap_or_default().lines().map(clean).collect()
}
