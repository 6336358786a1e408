//! Which value wins, and what is expanded.

use sousa_model::Values;
use sousa_params::{Error, ErrorKind, Origin, Scope};

fn expand(text: &str, layers: &[(Origin, &[(&str, &str)])]) -> Result<String, Error> {
    let time = "2025-05-14T00:00Z[UTC]".parse().unwrap();
    let own =
        |pairs: &[(&str, &str)]| pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let layers: Vec<(Origin, Values)> = layers.iter().map(|(origin, pairs)| (*origin, own(pairs))).collect();
    let scope = layers.iter().fold(Scope::new(&time, 1 << 20), |scope, (origin, values)| scope.with(*origin, values));
    scope.expand(text)
}

#[test]
fn the_strongest_layer_wins_even_when_empty() {
    let layers: [(Origin, &[(&str, &str)]); 5] = [
        (Origin::Workflow, &[("x", "workflow")]),
        (Origin::Parent, &[("x", "parent")]),
        (Origin::Upstream, &[("x", "upstream")]),
        (Origin::Task, &[("x", "")]),
        (Origin::Run, &[("x", "run")]),
    ];
    for count in 1..=layers.len() {
        assert_eq!(expand("${x}", &layers[..count]).unwrap(), layers[count - 1].1[0].1);
    }
}

#[test]
fn parameters_refer_to_each_other_in_any_order() {
    let workflow: &[_] = &[("path", "/${db}/${day}"), ("day", "$[MMdd-${lag}]"), ("lag", "1"), ("db", "${db_${env}}")];
    let task: &[_] = &[("lag", "2"), ("env", "test"), ("db_test", "t"), ("path", "${path}/part")];
    assert_eq!(expand("${path}", &[(Origin::Workflow, workflow), (Origin::Task, task)]).unwrap(), "/t/0512/part");
}

#[test]
fn values_that_arrive_at_run_time_are_not_expanded_again() {
    for origin in [Origin::Run, Origin::Upstream, Origin::Parent, Origin::Item] {
        let layers: [(Origin, &[_]); 2] =
            [(origin, &[("x", "${y} $[yyyy] !{y}")]), (Origin::Workflow, &[("y", "<${x}>")])];
        assert_eq!(expand("${y}", &layers).unwrap(), "<${y} $[yyyy] !{y}>");
    }
}

#[test]
fn a_cycle_is_shown_as_a_path() {
    let error = expand("${a}", &[(Origin::Workflow, &[("a", "${b}"), ("b", "x${a}")])]).unwrap_err();
    assert_eq!(error.message, "the parameters form a cycle: a → b → a");
    assert_eq!(error.within, Some((Origin::Workflow, "b".into())));
    assert!(expand("${a}", &[(Origin::Task, &[("a", "${a}")])]).unwrap_err().message.contains("a → a"));
}

#[test]
fn an_unknown_name_gets_a_suggestion() {
    let error = expand("${tabel}", &[(Origin::Run, &[("table", "t")])]).unwrap_err();
    assert_eq!(error.to_string(), "`${tabel}` has no value; did you mean `${table}`?");
}

#[test]
fn a_bomb_stops_at_the_limit() {
    let pairs: Vec<_> = (0..60).map(|n| (format!("p{n}"), format!("${{p{}}}", n + 1).repeat(9))).collect();
    for (last, expected) in [("boom", Err(ErrorKind::TooLarge)), ("", Ok(String::new()))] {
        let params: Vec<_> =
            pairs.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain([("p60", last)]).collect();
        assert_eq!(expand("${p0}", &[(Origin::Workflow, &params)]).map_err(|error| error.kind), expected);
    }
}

#[test]
fn a_value_that_would_spoil_a_time_expression_is_refused() {
    for lag in ["", "-1", "one", "1.5"] {
        let error = expand("$[yyyyMMdd-${lag}]", &[(Origin::Run, &[("lag", lag)])]).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Refused, "{lag}");
    }
}
