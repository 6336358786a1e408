//! Takes a statement's rows as they come, in memory that does not grow with their number.

use std::borrow::Cow;

use sousa_model::{Values, check_param_name, counted};

const MOST_LOGGED: usize = 20;

pub struct Rows<'a> {
    pub log: &'a dyn Fn(&str),
    columns: Option<Vec<String>>,
    first: Vec<Option<String>>,
    count: usize,
}

impl<'a> Rows<'a> {
    pub fn new(log: &'a dyn Fn(&str)) -> Rows<'a> {
        Rows { log, columns: None, first: Vec::new(), count: 0 }
    }

    /// A procedure can give several results, and the last counts.
    pub fn begin(&mut self, columns: Vec<String>) {
        self.finish();
        (self.log)(&format!("{}\n", columns.join("\t")));
        (self.columns, self.count) = (Some(columns), 0);
    }

    pub fn push<'v>(&mut self, row: impl Iterator<Item = Option<Cow<'v, str>>>) {
        self.count += 1;
        if self.count <= MOST_LOGGED {
            let row: Vec<Option<String>> = row.map(|cell| cell.map(Cow::into_owned)).collect();
            let cells: Vec<&str> = row.iter().map(|cell| cell.as_deref().unwrap_or("NULL")).collect();
            (self.log)(&format!("{}\n", cells.join("\t")));
            if self.count == 1 {
                self.first = row;
            }
        }
    }

    /// If there was a result: its count and, of a single row, the columns that have a value and can name a parameter.
    pub fn finish(&mut self) -> Option<(usize, Values)> {
        let columns = self.columns.take()?;
        let cut = if self.count > MOST_LOGGED { format!(", of which {MOST_LOGGED} are shown") } else { String::new() };
        (self.log)(&format!("{}{cut}\n", counted(self.count, "row")));
        let named = columns.into_iter().zip(self.first.drain(..)).filter_map(|(name, value)| Some((name, value?)));
        Some((self.count, named.filter(|(name, _)| self.count == 1 && check_param_name(name).is_ok()).collect()))
    }
}

/// Bytes that are not text, as PostgreSQL shows them.
pub fn binary(bytes: &[u8]) -> Cow<'static, str> {
    format!("\\x{}", hex::encode(bytes)).into()
}
