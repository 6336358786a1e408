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

/// The bytes of the last lines of a log, or of its last `reach` bytes if those are fewer.
pub fn last_lines(path: &Path, lines: usize, reach: u64) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, vec![0; reach as usize]);
    let count = file.read_at(&mut bytes, start_of_last(&file, lines, reach)?)?;
    bytes.truncate(count);
    Ok(bytes)
}
