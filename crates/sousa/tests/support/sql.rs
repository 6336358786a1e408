//! What a `sql` task does alike in every database.

use serde_json::{Value, json};

use super::{Place, Said};

pub const ODD: &str = "it's \"q\" \\ \\' ; -- # /* $$ ? $1 :a ${x}\n密🙂\\";

pub struct Database {
    pub place: Place,
    pub url: String,
}

impl Database {
    pub fn at(url: &str) -> Database {
        Database { place: Place::new(""), url: url.into() }
    }

    /// Makes `w.yaml` of the one task `t`, with these keys beside its `sql`.
    pub fn write(&self, mut sql: Value, mut task: Value) {
        sql["datasource"] = json!(self.url);
        task["sql"] = sql;
        self.place.write("w.yaml", json!({"tasks": {"t": task}}).to_string());
    }

    pub fn run(&self, sql: Value, params: &[(&str, &str)]) -> Said {
        self.write(sql, json!({}));
        let mut command = self.place.command("run w.yaml");
        Said::of(command.args(params.iter().flat_map(|(name, value)| ["-p".into(), format!("{name}={value}")])))
    }

    #[track_caller]
    pub fn outputs(&self, sql: Value, params: &[(&str, &str)]) -> Value {
        self.run(sql, params).exits(0);
        self.place.task("t")["outputs"].clone()
    }

    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.run(json!({"execute": sql}), &[]).exits(0);
    }

    /// The column `v` of a single row.
    #[track_caller]
    pub fn value(&self, query: &str, params: &[(&str, &str)]) -> String {
        self.outputs(json!({"query": query}), params)["v"].as_str().unwrap().into()
    }

    pub fn behaves(&self) {
        self.splits_only_at_real_semicolons();
        self.keeps_values_as_data();
        self.checks_names_counts_and_types();
        self.leaves_nothing_half_written();
        self.gives_exact_outputs();
    }

    fn splits_only_at_real_semicolons(&self) {
        let query = "select concat('a',';'); select 2 as v";
        assert_eq!(self.value(query, &[]), "2");
        assert!(self.place.log("t").contains("\na;\n"));
        let query = "\u{feff}-- it's ${unset};\r\n\r\nSELECT /*+ a;b */ 'a--b' as a, '#' as b, '?' as c, ${x} as d, \
            '$[0].id' as e /* ; ' */;;\r\n-- the end";
        assert_eq!(
            self.outputs(json!({"query": query}), &[("x", "y")]),
            json!({"a": "a--b", "b": "#", "c": "?", "d": "y", "e": "$[0].id", "t.count": "1"})
        );
        assert!(self.place.log("t").contains("/*+ a;b */"));
    }

    fn keeps_values_as_data(&self) {
        let x = &[("x", ODD)];
        for (written, expected) in [
            ("${x}", ODD.to_owned()),
            ("'${x}'", ODD.to_owned()),
            ("'a''${x}b'", format!("a'{ODD}b")),
            ("${x}${x}", ODD.repeat(2)),
            ("concat('<', ${x}, '${x}>')", format!("<{ODD}{ODD}>")),
        ] {
            assert_eq!(self.value(&format!("select {written} as v"), x), expected, "{written}");
        }
        self.run(json!({"execute": "create table kept as select ${x} as v; insert into kept values (${x})"}), x)
            .exits(0);
        assert_eq!(self.value("select count(*) as v from kept where v = ${x}", x), "2");
        for other in ["0", "' or ''='", "1 or 1=1"] {
            assert_eq!(self.value("select count(*) as v from kept where v = ${x}", &[("x", other)]), "0");
        }
        assert_eq!(self.value("select count(*) as v from kept having count(*) > ${n}", &[("n", "1")]), "2");
        assert_eq!(self.value("create view five as select 2-${n} as v; select * from five", &[("n", "-3")]), "5");
    }

    fn checks_names_counts_and_types(&self) {
        let create = "create table t_${day} (n bigint, d date); insert into t_${day} values (1, '2024-02-29'), \
            (9007199254740993, '2024-03-01'), (9007199254740992, '2024-03-02')";
        assert_eq!(self.outputs(json!({"execute": create}), &[("day", "0301")])["t.count"], "3");
        let query = "select n as v from ${t} order by ${by} limit ${n}";
        assert_eq!(self.value(query, &[("t", "t_0301"), ("by", "d"), ("n", "1")]), "1");
        self.run(json!({"query": query}), &[("t", "t; drop table t_0301"), ("by", "d"), ("n", "1")])
            .exits(1)
            .says("a name");
        self.run(json!({"query": query}), &[("t", "t_0301"), ("by", "d"), ("n", "1 or")]).exits(1).says("a count");
        let ordered = "select n as v from t_0301 order by ${day} = d desc, ${by} desc limit 1";
        assert_eq!(self.value(ordered, &[("day", "2024-03-02"), ("by", "n")]), "9007199254740992");
        assert_eq!(self.value(ordered, &[("day", "2000-01-01"), ("by", "n")]), "9007199254740993");

        let typed = json!({
            "query": "select n as v from t_0301 where n in (${ns}) and d >= ${d} and ${yes} and ${f} < ${g}",
            "types": {"ns": "list of long", "d": "DATE", "yes": "Boolean", "f": "FLOAT", "g": "DOUBLE"},
        });
        let mut params =
            [("ns", "[1, 9007199254740993]"), ("d", "20240301"), ("yes", "TRUE"), ("f", "9.5"), ("g", "10")];
        assert_eq!(self.outputs(typed.clone(), &params)["v"], "9007199254740993");
        params[1].1 = "2024-02-30";
        self.run(typed, &params).exits(1).says("`d` is `2024-02-30`").says("DATE");
        let typed = json!({
            "query": "select ${i} + 1 as i, ${s} as s, ${t} as t, ${m} as m",
            "types": {"i": "INTEGER", "s": "VARCHAR", "t": "TIME", "m": "TIMESTAMP"},
        });
        assert_eq!(
            self.outputs(typed, &[("i", "041"), ("s", "007"), ("t", "08:30"), ("m", "2024-03-01T08:30:00")]),
            json!({"i": "42", "s": "007", "t": "08:30:00", "m": "2024-03-01 08:30:00", "t.count": "1"})
        );
    }

    fn leaves_nothing_half_written(&self) {
        self.execute("create table once (n integer primary key)");
        let mut sql = json!({
            "pre": ["create temporary table seen (n integer)", "insert into once values (1)"],
            "execute": "insert into seen values (2); insert into once select n from seen",
            "post": "select 1;\ninsert into once values (1)",
        });
        self.run(sql.clone(), &[]).exits(1).says("failed in line 2 of `post`");
        assert_eq!(self.value("select count(*) as v from once", &[]), "0");
        sql["transaction"] = json!(false);
        self.run(sql, &[]).exits(1);
        assert_eq!(self.value("select count(*) as v from once", &[]), "2");

        self.execute("begin; insert into once values (3); rollback; insert into once values (4)");
        self.execute("insert into once values (5); commit; insert into once values (6)");
        self.run(json!({"execute": "begin; insert into once values (7)"}), &[]).exits(2).says("never commits");
        assert_eq!(self.value("select sum(n) as v from once", &[]), "18");
    }

    fn gives_exact_outputs(&self) {
        let query = "select null as nothing_, '' as blank, -9223372036854775807 as big, 1 + 1";
        assert_eq!(
            self.outputs(json!({"query": query}), &[]),
            json!({"blank": "", "big": "-9223372036854775807", "t.count": "1"})
        );
        let many = "with recursive r(n) as (select 1 union all select n + 1 from r where n < 500) select n from r";
        assert_eq!(self.outputs(json!({"query": many}), &[]), json!({"t.count": "500"}));
        assert!(self.place.log("t").contains("\n20\n500 rows, of which 20 are shown\n"));
        assert_eq!(self.outputs(json!({"query": "select n from once where n < 0"}), &[]), json!({"t.count": "0"}));
    }
}
