//! `whyslow query` and `--tag`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const DOCS: &str = include_str!("../../docs/queries.md");

/// Released views and columns. Only additions may be made here.
const VIEWS: [(&str, &str); 8] = [
    (
        "runs",
        "command tags host pid started_unix_s attached complete exit_status signal elapsed_s threads processes \
         processors_used load_balance parallel_efficiency overhead too_short rank_count host_count \
         communication_efficiency messages_sent bytes_sent",
    ),
    ("tags", "key value text"),
    (
        "findings",
        "rank hypothesis title gain gain_s share share_low share_high harmless confirmed_at_s held_s function file \
         line module function_group call process pid thread tid object cause_function cause_file cause_line evidence \
         advice focus_rank focus_ranks focus_host cause_rank cause_ranks cause_host",
    ),
    (
        "functions",
        "function module file line self_s self_computing_s self_waiting_s total_s total_computing_s total_waiting_s \
         thread_mean_s thread_stddev_s thread_min_s thread_max_s",
    ),
    (
        "cells",
        "cell metric focus unit mean min max latest measured_s function inclusive module function_group process pid \
         thread tid object focus_rank focus_ranks focus_host",
    ),
    ("histograms", "cell metric focus unit start_s end_s value measured_s"),
    ("phases", "phase start_s end_s"),
    ("limits", "topic reason"),
];

/// With the store's fixtures as `1.run` and `2.run`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new(&[]);
    for format in [1, 2] {
        let fixture = format!("{}/store/tests/fixtures/format-{format}.whyslow", env!("CARGO_MANIFEST_DIR"));
        fs::write(sandbox.path(&format!("{format}.run")), fs::read(fixture).unwrap()).unwrap();
    }
    sandbox
}

/// The start of a shell line.
fn query(sql: &str) -> String {
    format!("whyslow query {}", whyslow_report::names::quoted(sql))
}

#[track_caller]
fn rows(sandbox: &Sandbox, sql: &str, runs: &str) -> Value {
    serde_json::from_str(&sandbox.check(&format!("{} {runs} --format json", query(sql))).stdout).unwrap()
}

#[test]
fn the_views_keep_their_columns_and_each_is_documented() {
    let sandbox = sandbox();
    for (view, columns) in VIEWS {
        let csv = sandbox.check(&format!("whyslow query 'SELECT * FROM {view}' 2.run --format csv")).stdout;
        assert_eq!(csv.lines().next().unwrap(), format!("run,{}", columns.replace(' ', ",")));
        assert!(csv.lines().count() > 1, "{view} is empty");
        let section = DOCS.split_once(&format!("### {view}\n")).unwrap().1.split("\n#").next().unwrap();
        columns.split(' ').for_each(|column| assert!(section.contains(&format!("`{column}`")), "{view}.{column}"));
    }
}

#[test]
fn the_examples_in_the_docs_find_rows() {
    let sandbox = sandbox();
    let examples: Vec<_> = DOCS.split("```sql\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(examples.len() >= 4);
    examples.iter().for_each(|sql| assert_ne!(rows(&sandbox, sql, "*.run"), json!([]), "{sql}"));
}

#[test]
fn the_views_agree_with_the_report_and_with_each_other() {
    let sandbox = sandbox();
    sandbox.check("whyslow report 2.run --format json -o report.json");
    let top = &sandbox.json("report.json")["findings"][0];
    assert_eq!(
        rows(&sandbox, "SELECT round(gain, 4) AS gain, function FROM findings WHERE rank = 1", "2.run"),
        json!([{"gain": top["gain"], "function": top["focus"]["function"]}])
    );
    let means = "SELECT DISTINCT abs(sum(value * h.measured_s) / cells.measured_s - mean) < 1e-9 AS agree
        FROM cells JOIN histograms AS h USING (run, cell) WHERE mean IS NOT NULL GROUP BY run, cell";
    assert_eq!(rows(&sandbox, means, "*.run"), json!([{"agree": 1}]));
    assert_eq!(rows(&sandbox, "SELECT min(phase) AS first FROM phases", "*.run"), json!([{"first": 1}]));
    let hottest = "SELECT function, max(self_computing_s) > 0 AS computes FROM functions";
    assert_eq!(rows(&sandbox, hottest, "1.run"), json!([{"function": "audit", "computes": 1}]));
}

#[test]
fn numeric_tags_sort_as_numbers() {
    let sandbox = Sandbox::new(&[]);
    sandbox.check(
        "for n in 16 2 0.5; do whyslow run --tag n=0 --tag n=$n --tag id=007 -o $n.run --json j -- true || exit; done",
    );
    assert_eq!(sandbox.json("j")["tags"], json!({"n": "0.5", "id": "007"}));
    for sql in ["SELECT tags->>'n' AS n FROM runs ORDER BY n", "SELECT value n FROM tags WHERE key = 'n' ORDER BY n"] {
        assert_eq!(rows(&sandbox, sql, "*.run"), json!([{"n": 0.5}, {"n": 2}, {"n": 16}]));
    }
    assert_eq!(rows(&sandbox, "SELECT value FROM tags WHERE key = 'id'", "2.run"), json!([{"value": "007"}]));
    let refused = sandbox.run("whyslow run --tag threads -- touch started");
    assert!(refused.status.code() == Some(125) && refused.stderr.contains("KEY=VALUE"), "{refused:?}");
}

#[test]
fn hundreds_of_runs_are_read_once_each_and_a_bad_one_is_named() {
    let sandbox = sandbox();
    sandbox.check("cp 2.run 3.run; for n in {4..200}; do ln 3.run $n.run; done; echo text >bad");
    // The second view gives no column to the answer.
    let sql = "SELECT count(DISTINCT runs.run) AS n FROM runs JOIN Findings USING (run)";
    assert_eq!(rows(&sandbox, sql, "*.run ./1.run"), json!([{"n": 200}]));
    let failed = sandbox.run("whyslow query 'SELECT 1' 1.run bad 2.run");
    assert!(failed.stdout.is_empty() && failed.stderr.contains("bad is some other kind of file"), "{failed:?}");
}

#[test]
fn a_run_in_progress_can_be_queried() {
    let sandbox = Sandbox::new(&[]);
    let _running = sandbox.start("whyslow run -o live -- sh -c 'touch started; sleep 100'");
    sandbox.await_file("started");
    let sql = "SELECT complete, exit_status FROM runs";
    assert_eq!(rows(&sandbox, sql, "live"), json!([{"complete": 0, "exit_status": null}]));
}

#[test]
fn a_statement_can_only_read() {
    let sandbox = sandbox();
    let before = sandbox.check("ls; cksum *.run").stdout;
    for sql in [
        "DELETE FROM runs",
        "CREATE TEMP TABLE t (a)",
        "ATTACH 'new' AS new",
        "VACUUM INTO 'new'",
        "PRAGMA query_only = 0",
        "SELECT 1; DROP TABLE runs",
        "",
    ] {
        let refused = sandbox.run(&format!("{} *.run", query(sql)));
        assert!(refused.status.code() == Some(1) && refused.stderr.contains("can only read"), "{sql}: {refused:?}");
    }
    assert_eq!(sandbox.check("ls; cksum *.run").stdout, before);
    let refused = sandbox.run(&format!("{} 1.run", query("SELECT load_extension('./absent')")));
    assert!(refused.stderr.contains("not authorized to use function"), "{refused:?}");
    let sql = "SELECT sqrt(sum(value)) AS root FROM json_each('[7, 9]')";
    assert_eq!(rows(&sandbox, sql, "1.run"), json!([{"root": 4.0}]));
}

#[test]
fn a_mistake_is_told_with_what_exists() {
    let stderr = sandbox().run("whyslow query 'SELECT seconds FROM runs' 1.run").stderr;
    assert!(stderr.contains("no such column: seconds") && stderr.contains("tags: run, key, value, text"), "{stderr}");
}

#[test]
fn text_stays_text_in_every_format() {
    let sandbox = sandbox();
    let sql = "SELECT '=a,\"b' AS t, -1.0 / 3 AS n, NULL AS n UNION ALL SELECT '一' || char(27, 155), 12, 5";
    let output = |format| sandbox.check(&format!("{} 1.run --format {format}", query(sql))).stdout;
    let table = [
        r"t                       n     n",
        r"--------------  ---------  ----",
        r#"=a,"b           -0.333333  NULL"#,
        r"一\u{1b}\u{9b}         12     5",
    ];
    assert_eq!(output("table").lines().collect::<Vec<_>>(), table);
    assert_eq!(output("csv"), "t,n,n\n\"'=a,\"\"b\",-0.3333333333333333,\n一\\u{1b}\\u{9b},12,5\n");
    assert!(output("json").contains(r#"{"t": "一\u001b\u009b", "n": 12, "n:2": 5}"#));
}
