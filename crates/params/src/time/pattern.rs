//! Date patterns in the letters of Java's `DateTimeFormatter`, with English names and US weeks.

use jiff::Span;
use jiff::civil::{Date, DateTime, Weekday};

use super::{Fault, fault};

/// Punctuation that marks a JSON path, a regular expression or a sum rather than a date.
pub const NOT_IN_TIMES: &str = "\"?@*#{}<>\\^";

/// How often a pattern letter may be repeated; nothing for other characters.
fn most(letter: char) -> Option<usize> {
    match letter {
        'a' => Some(1),
        'd' | 'H' | 'h' | 'm' | 's' | 'w' => Some(2),
        'D' => Some(3),
        'M' | 'E' | 'e' | 'Q' => Some(5),
        'y' | 'Y' | 'u' | 'S' => Some(9),
        _ => None,
    }
}

fn unquoted(text: &str) -> impl Iterator<Item = char> {
    text.split('\'').step_by(2).flat_map(str::chars)
}

/// The first character outside quotes that is a letter with no meaning here, or is one of `also`.
pub fn foreign(text: &str, also: &str) -> Option<char> {
    unquoted(text).find(|&c| (c.is_ascii_alphabetic() && most(c).is_none()) || also.contains(c))
}

pub fn has_field(text: &str) -> bool {
    unquoted(text).any(|c| most(c).is_some())
}

/// The week-based year and the week of `date`, where week 1 is the first with `least` days in its year.
pub fn week(date: Date, first_day: Weekday, least: i8) -> (i16, i16) {
    let deciding_day = date.saturating_add(Span::new().days(7 - least - date.weekday().since(first_day)));
    (deciding_day.year(), (deciding_day.day_of_year() - 1) / 7 + 1)
}

pub struct Pattern<'a> {
    text: &'a str,
    parts: Vec<Part>,
}

#[derive(PartialEq)]
enum Part {
    Literal(char),
    Field(char, usize),
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a str) -> Result<Pattern<'a>, Fault> {
        let letters = "a pattern is made of yyyy, MM, dd, HH, mm, ss and the like, with fixed text in single quotes";
        if let Some(letter) = foreign(text, "") {
            return Err(fault(format!("`{letter}` has no meaning in a date pattern"), letters));
        }
        if !has_field(text) {
            return Err(fault("it has no date pattern", letters));
        }
        let (mut parts, mut quoted) = (Vec::new(), false);
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            match (c, most(c)) {
                ('\'', _) if chars.next_if_eq(&'\'').is_some() => parts.push(Part::Literal('\'')),
                ('\'', _) => quoted = !quoted,
                (_, Some(most)) if !quoted => {
                    let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                    if count > most {
                        return Err(fault(format!("`{c}` stands {count} times"), format!("write at most {most}")));
                    }
                    parts.push(Part::Field(c, count));
                }
                _ => parts.push(Part::Literal(c)),
            }
        }
        if quoted {
            return Err(fault("a quote is not closed", "add the closing `'`"));
        }
        Ok(Pattern { text, parts })
    }

    pub fn format(&self, time: DateTime) -> String {
        let part = |part: &Part| match *part {
            Part::Literal(c) => c.to_string(),
            Part::Field(letter, count) => field(letter, count, time),
        };
        self.parts.iter().map(part).collect()
    }

    /// What is valid here and almost surely a slip.
    pub fn doubts(&self) -> Vec<Fault> {
        let has = |letter| self.parts.iter().any(|part| matches!(part, Part::Field(own, _) if *own == letter));
        let before_digits = self.text.trim_end_matches(|c: char| c.is_ascii_digit());
        let digits = &self.text[before_digits.len()..];
        let stray_offset = digits.starts_with(|c| c != '0') && before_digits.trim_end().ends_with(['+', '-']);
        let is_word = self.parts.len() > 1
            && self.text.bytes().all(|byte| byte.is_ascii_lowercase())
            && self.text.contains(['a', 'e', 'u']);
        let stray_sign =
            self.text.trim_end().ends_with(['+', '-']) || self.text.contains("-(") || self.text.contains("+(");
        let slips = [
            (is_word, "this word is read as a date pattern", "for those very characters, write `$$[…]`"),
            (stray_sign, "a sign with no digit after it is printed as text", "write the offset like -1"),
            (self.text.ends_with(' '), "the space at the pattern's end is printed", "remove it"),
            (has('Y') && !has('w'), "`Y` is the week-based year, which is wrong around New Year", "write yyyy"),
            (has('D') && has('M'), "`D` is the day of the year", "for the day of the month, write dd"),
            (has('m') && has('y') && !has('M'), "`mm` is the minute", "for the month, write MM"),
            (has('h') && !has('a'), "`hh` counts from 1 to 12", "for the hour of the day, write HH"),
            (
                stray_offset,
                "the number at the pattern's end is printed as text",
                "write one offset, with no spaces and outside any function",
            ),
        ];
        slips.into_iter().filter(|slip| slip.0).map(|(_, what, fix)| fault(what, fix)).collect()
    }
}

fn field(letter: char, count: usize, time: DateTime) -> String {
    let number = |value: i16| format!("{value:0count$}");
    let year = |year: i16| number(if count == 2 { year.rem_euclid(100) } else { year });
    let name = |format: &str| {
        let full = time.strftime(format).to_string();
        match count {
            4 => full,
            5 => full[..1].to_owned(),
            _ => full[..3].to_owned(),
        }
    };
    let quarter = (time.month() + 2) / 3;
    match (letter, count) {
        ('y' | 'u', _) => year(time.year()),
        ('Y', _) => year(week(time.date(), Weekday::Sunday, 1).0),
        ('w', _) => number(week(time.date(), Weekday::Sunday, 1).1),
        ('M', 1 | 2) => number(time.month().into()),
        ('M', _) => name("%B"),
        ('d', _) => number(time.day().into()),
        ('D', _) => number(time.day_of_year()),
        ('e', 1 | 2) => number(time.weekday().to_sunday_one_offset().into()),
        ('E' | 'e', _) => name("%A"),
        ('Q', 1 | 2) => number(quarter.into()),
        ('Q', 3) => format!("Q{quarter}"),
        ('Q', 4) => format!("{} quarter", ["1st", "2nd", "3rd", "4th"][quarter as usize - 1]),
        ('Q', _) => quarter.to_string(),
        ('H', _) => number(time.hour().into()),
        ('h', _) => number(((time.hour() + 11) % 12 + 1).into()),
        ('a', _) => (if time.hour() < 12 { "AM" } else { "PM" }).into(),
        ('m', _) => number(time.minute().into()),
        ('s', _) => number(time.second().into()),
        // Fractions of a second: a logical time has none.
        _ => number(0),
    }
}
