use std::collections::BTreeMap;

use sousa_model::Values;
use sousa_model::sql::{Dialect, Role};
use sousa_params::{Origin, Scope, sql};

const PARTS: [&str; 34] = [
    "${x}",
    "${x}",
    "'",
    "'",
    "\"",
    "`",
    "[",
    "]",
    "\\",
    ";",
    " ",
    "\n",
    "--",
    "#",
    "/*",
    "*/",
    "/*+",
    "$$ ",
    "$a$",
    "E",
    "U&",
    "(",
    ")",
    ".",
    "密",
    "1",
    "select ",
    "do ",
    "create procedure ",
    "begin ",
    "end ",
    "delimiter ",
    "limit ",
    "from ",
];

fn split(text: &str, value: &str, dialect: Dialect) -> Option<Vec<String>> {
    let time = sousa_params::moment::in_zone(sousa_model::Time::now(), &jiff::tz::TimeZone::UTC);
    let values = Values::from([("x".into(), value.into())]);
    let scope = Scope::new(&time, 1 << 20).with(Origin::Run, &values);
    let splits = sql::split(text, Role::Query, dialect, &BTreeMap::new(), &scope).ok()?;
    Some(splits.into_iter().map(|split| split.statement.text).collect())
}

#[test]
fn no_value_ends_a_statement_whatever_stands_around_it() {
    let (mut random, mut filled) = (fastrand::Rng::with_seed(5), 0);
    for _ in 0..30_000 {
        let text: String = (0..random.usize(1..9)).map(|_| PARTS[random.usize(..PARTS.len())]).collect();
        let value: String = (0..4).map(|_| PARTS[random.usize(2..19)]).chain(["; drop"]).collect();
        for dialect in [Dialect::Postgres, Dialect::Mysql, Dialect::Sqlite] {
            let statements = split(&text, &value, dialect).filter(|_| !text.contains("delimiter"));
            for statement in statements.iter().flatten().filter(|statement| statement.contains("; drop")) {
                // Read again as an author's own text, it is still one statement.
                let again = split(&statement.replace("${", "$ {").replace("$[", "$ ["), "", dialect);
                assert_eq!(again.map(|again| again.len()), Some(1), "{dialect:?} {text:?} {value:?} {statement:?}");
                filled += 1;
            }
        }
    }
    assert!(filled > 3000, "only {filled} statements took the value");
}

#[test]
fn a_value_in_bodies_without_end_is_refused() {
    let nested = |depth| (0..depth).fold("select ${x}".into(), |inner, at| format!("do $t{at}$ {inner} $t{at}$"));
    assert!(split(&nested(8), "a", Dialect::Postgres).unwrap()[0].contains("select 'a'"));
    assert_eq!(split(&nested(5000), "a", Dialect::Postgres), None);
}
