//! Whole-number arithmetic with `+ - * / ( )` and truncating division.

use std::iter::Peekable;
use std::str::Chars;

type Result = std::result::Result<i64, String>;

pub fn evaluate(text: &str) -> Result {
    let mut parser = Parser(text.chars().peekable());
    let value = parser.sum()?;
    match parser.peek() {
        None => Ok(value),
        Some(c) => Err(format!("`{c}` is unexpected")),
    }
}

struct Parser<'a>(Peekable<Chars<'a>>);

impl Parser<'_> {
    fn peek(&mut self) -> Option<char> {
        while self.0.next_if_eq(&' ').is_some() {}
        self.0.peek().copied()
    }

    fn take(&mut self, one_of: &str) -> Option<char> {
        self.peek()?;
        self.0.next_if(|c| one_of.contains(*c))
    }

    fn sum(&mut self) -> Result {
        let mut value = self.product()?;
        while let Some(operator) = self.take("+-") {
            value = apply(value, operator, self.product()?)?;
        }
        Ok(value)
    }

    fn product(&mut self) -> Result {
        let mut value = self.factor()?;
        while let Some(operator) = self.take("*/") {
            value = apply(value, operator, self.factor()?)?;
        }
        Ok(value)
    }

    fn factor(&mut self) -> Result {
        match self.take("+-(") {
            Some('(') => {
                let value = self.sum()?;
                self.take(")").map(|_| value).ok_or("a `)` is missing".into())
            }
            Some(sign) => apply(0, sign, self.factor()?),
            None => {
                let digits: String = std::iter::from_fn(|| self.0.next_if(char::is_ascii_digit)).collect();
                digits.parse().map_err(|_| if digits.is_empty() { "a number is missing".into() } else { too_large() })
            }
        }
    }
}

fn apply(left: i64, operator: char, right: i64) -> Result {
    let value = match operator {
        '+' => left.checked_add(right),
        '-' => left.checked_sub(right),
        '*' => left.checked_mul(right),
        _ if right == 0 => return Err("a number is divided by zero".into()),
        _ => left.checked_div(right),
    };
    value.ok_or_else(too_large)
}

fn too_large() -> String {
    "a number is too large".into()
}
