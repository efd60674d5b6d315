//! Queries, exports and comparisons of a made-up MPI job.

#[path = "../../report/tests/reports/cluster.rs"]
mod cluster;

use serde_json::{Value, json};

use crate::export::runs::saved;

#[test]
fn sql_has_ranks_hosts_and_messages() {
    let sandbox = saved(&cluster::run(8));
    for (sql, row) in [
        ("rank_count, host_count, messages_sent FROM runs", "8,2,64000"),
        ("focus_ranks, cause_rank, cause_host FROM findings WHERE rank = 2", "\"0-4, 6-7\",5,node2"),
        ("copies, cast(round(late_s) AS int) FROM ranks WHERE mpi_rank IS NULL", "7,2"),
        ("name FROM hosts WHERE clock_error_s IS NULL", "login"),
        ("from_ranks, to_ranks FROM messages ORDER BY late_sender_s DESC LIMIT 1", "5,6"),
        ("count(*) FROM message_samples", "40"),
    ] {
        let csv = sandbox.check(&format!("whyslow query 'SELECT {sql}' job.whyslow --format csv")).stdout;
        assert_eq!(csv.lines().skip(1).collect::<Vec<_>>(), [row], "{sql}");
    }
}

#[test]
fn tau_has_a_node_for_each_rank_and_the_trace_an_arrow_for_each_message() {
    let sandbox = saved(&cluster::run(8));
    sandbox.check("whyslow export job.whyslow --format tau && whyslow export job.whyslow --format trace -o trace");
    assert_eq!(sandbox.check("ls job.tau").stdout.lines().count(), 8);
    assert_eq!(sandbox.check("grep -l refine job.tau/*").stdout, "job.tau/profile.5.0.0\n");
    sandbox.check("grep -F '\"residual\" 71 0 0 2000000 ' job.tau/profile.7.0.0");
    let trace = sandbox.json("trace");
    let count =
        |wanted: fn(&Value) -> bool| trace["traceEvents"].as_array().unwrap().iter().filter(|it| wanted(it)).count();
    assert_eq!([count(|it| it["ph"] == "s"), count(|it| it["ph"] == "f")], [40; 2]);
    assert_eq!(count(|it| it["args"] == json!({"name": "rank 5 (ocean) on node2"})), 1);
}

#[test]
fn a_folded_rank_is_compared_by_its_mean() {
    let sandbox = saved(&cluster::run(8));
    let text = sandbox.check("whyslow compare job.whyslow --ranks 0 5").stdout;
    for part in ["Rank 5 (5.0 s) against rank 0 (5.0 s)", "Rank 0 has the mean of ranks 0-4, 6-7", "0 s → 2.0 s"] {
        assert!(text.contains(part), "{text}");
    }
    assert!(sandbox.check("! whyslow compare job.whyslow --ranks 0 8").stderr.contains("it has ranks 0-7"));
}
