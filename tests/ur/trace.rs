//! `ZEAL_TRACE`: the adapter's part of the timeline.

use std::ptr::{null, null_mut};
use std::time::Duration;
use std::{env, fs, process, thread};

use serde_json::{Value, json};
use test_support::*;
use ur_sys::*;

struct Trace(Vec<Value>);

impl Trace {
    /// Runs `body` while tracing.
    fn of(test: Test, body: impl FnOnce(&Fixture)) -> Option<(Self, Output)> {
        let file =
            artifacts::scratch("trace").join(format!("{}-{:?}.json", process::id(), thread::current().id()));
        let output = test.zeal_only().env("ZEAL_TRACE", &file).output(body)?;
        let text = fs::read(&file).unwrap();
        fs::remove_file(&file).unwrap();
        Some((Self(serde_json::from_slice(&text).unwrap()), output))
    }

    /// Inside a body: waits until the file has something. A test that never sees it is ended by the runner.
    fn once(has_it: impl Fn(&Self) -> bool) -> Self {
        loop {
            // A read may meet a write.
            let events = serde_json::from_slice(&fs::read(env::var_os("ZEAL_TRACE").unwrap()).unwrap());
            if let Some(trace) = events.ok().map(Self).filter(&has_it) {
                return trace;
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// The events of a category, in the order of time.
    fn all(&self, category: &str) -> Vec<&Value> {
        let mut events: Vec<_> = self.0.iter().filter(|event| event["cat"] == category).collect();
        events.sort_by(|a, b| start(a).total_cmp(&start(b)));
        events
    }

    fn names(&self, category: &str) -> Vec<&str> {
        self.all(category).into_iter().map(name).collect()
    }

    fn named(&self, wanted: &str) -> &Value {
        self.0.iter().find(|event| event["name"] == wanted).unwrap_or_else(|| panic!("there is no {wanted}"))
    }

    /// The names of the spans at both ends of each arrow of a kind, sorted.
    fn arrows(&self, kind: &str) -> Vec<[&str; 2]> {
        let ends = |phase| self.0.iter().filter(move |event| event["name"] == kind && event["ph"] == phase);
        let span_at = |point: &Value| {
            let around = |span: &&Value| span["ph"] == "X" && holds(span, point);
            name(self.0.iter().find(around).expect("an arrow ends in a span"))
        };
        let pair = |from: &Value| {
            let to = ends("f").find(|to| to["id"] == from["id"]).unwrap();
            assert!(start(from) <= start(to), "Perfetto drops an arrow that points back: {from} {to}");
            [from, to].map(span_at)
        };
        let mut arrows: Vec<_> = ends("s").map(pair).collect();
        arrows.sort();
        arrows
    }
}

fn name(event: &Value) -> &str {
    event["name"].as_str().unwrap()
}

/// In microseconds.
fn start(event: &Value) -> f64 {
    event["ts"].as_f64().unwrap()
}

fn end(span: &Value) -> f64 {
    start(span) + span["dur"].as_f64().unwrap()
}

fn holds(span: &Value, point: &Value) -> bool {
    span["tid"] == point["tid"] && (start(span)..=end(span)).contains(&start(point))
}

#[test]
fn every_command_has_its_span_on_every_kind_of_queue() {
    for (flags, submit) in QUEUE_KINDS.map(|flags| (flags, "direct")).into_iter().chain([(PROFILING, "auto")])
    {
        let traced = Trace::of(test().env("ZEAL_SUBMIT", submit), |t| {
            let (queue, from, to) = (t.queue(flags), t.device_memory(1024), t.shared(&[0; 1024]));
            let filled = queue.event(&Fill::new(&from, 1), &[]);
            let added = queue.event(&t.add(&from, 2), &[&filled]);
            queue.after(&Memcpy::new(&to, &from), &[&added]);
            queue.finish();
            t.assert_data(&to, &[3; 1024]);
        });
        let Some((trace, _)) = traced else { continue };
        assert_eq!(trace.names("device"), ["fill", "add", "copy"], "flags {flags:#x}");
        assert_eq!(trace.arrows("wait"), [["add", "copy"], ["fill", "add"]]);
        let details = &trace.named("copy")["args"];
        assert!(details["call"] == "urEnqueueUSMMemcpy" && details["bytes"] == 4096, "{details}");
        let submitted = trace.arrows("submit");
        assert!(submitted.len() == 3 && submitted.contains(&["urEnqueueUSMFill", "fill"]), "{submitted:?}");
        assert!(start(trace.named("urEnqueueUSMFill")) < start(trace.named("fill")));
        let row = trace.named("thread_name");
        assert!(row["tid"] == trace.named("fill")["tid"] && name(&row["args"]).starts_with("lane 1 ("));
    }
}

#[test]
fn a_span_lasts_as_long_as_profiling_says() {
    let traced = Trace::of(test(), |t| {
        let (queue, data) = (t.queue(PROFILING), t.device_memory(1));
        let event = queue.event(&t.slow_set(&data, 1), &[]);
        let [start, end] =
            [UR_PROFILING_INFO_COMMAND_START, UR_PROFILING_INFO_COMMAND_END].map(|at| event.time(at));
        println!("lasted {}", end - start);
    });
    let Some((trace, output)) = traced else { return };
    let lasted: f64 =
        output.stdout.lines().find_map(|line| line.strip_prefix("lasted ")).unwrap().parse().unwrap();
    // Each end is rounded to a nanosecond.
    assert!((trace.named("slow_set")["dur"].as_f64().unwrap() * 1000.0 - lasted).abs() < 2.5, "{output}");
}

#[test]
fn each_elision_is_marked_with_its_reason_and_keeps_its_arrow() {
    let traced = Trace::of(test(), |t| {
        let (first, second, data) = (t.queue(IN_ORDER), t.queue(IN_ORDER), t.device_memory(8));
        let filled = first.event(&Fill::new(&data, 1), &[]);
        let set = first.event(&t.set(&data, 2), &[&filled]);
        second.after(&Barrier, &[&set]);
        second.submit(&t.add(&data, 1));
        let last = second.event(&t.copy(&data, &data), &[&filled]);
        last.wait();
        first.after(&t.empty(), &[&last]);
        first.finish();
    });
    let Some((trace, _)) = traced else { return };
    let marks = trace.all("elision");
    let expected = [
        ("wait elided", "same lane"),
        ("wait folded", "next command"),
        ("barrier elided", "in order"),
        ("wait elided", "later event"),
        ("wait elided", "complete"),
    ];
    assert_eq!(trace.names("elision"), expected.map(|mark| mark.0));
    for (mark, (_, reason)) in marks.iter().zip(expected) {
        assert!(mark["args"]["reason"].as_str().unwrap().contains(reason), "{mark}");
    }
    assert!(holds(trace.named("urEnqueueEventsWaitWithBarrier"), marks[2]));
    // Perfetto would hang an arrow on a mark that came before it in the same call.
    let last_submission =
        trace.all("dependency").into_iter().rfind(|end| end["name"] == "submit" && end["ph"] == "s");
    assert!(last_submission.is_some_and(|from| start(from) < start(marks[4])));
    assert_eq!(
        trace.arrows("wait"),
        [["affine", "empty"], ["fill", "affine"], ["fill", "set"], ["set", "add"]]
    );
}

#[test]
fn an_event_that_was_not_to_be_profiled_has_no_times() {
    let traced = Trace::of(test(), |t| {
        let (queue, mut time) = (t.queue(IN_ORDER), 0u64);
        let event = queue.event(&t.empty(), &[]);
        event.wait();
        for moment in UR_PROFILING_INFO_COMMAND_QUEUED..=UR_PROFILING_INFO_COMMAND_END {
            // SAFETY: the event is alive, and the output has the size given.
            let result = unsafe {
                Ur.urEventGetProfilingInfo(event.raw(), moment, 8, (&raw mut time).cast(), null_mut())
            };
            assert_eq!(result, UR_RESULT_ERROR_PROFILING_INFO_NOT_AVAILABLE);
        }
    });
    let Some((trace, _)) = traced else { return };
    assert_eq!(trace.names("device"), ["empty"]);
    assert_eq!(
        trace.named("urEventGetProfilingInfo")["args"]["error"],
        UR_RESULT_ERROR_PROFILING_INFO_NOT_AVAILABLE
    );
}

#[test]
fn a_program_that_hangs_shows_what_ran_and_which_thread_waits() {
    Trace::of(test(), |t| {
        let (queue, data) = (t.queue(IN_ORDER), t.device_memory(8));
        queue.event(&t.set(&data, 1), &[]).wait();
        let held = t.hold();
        queue.submit(&t.add(&data, 1));
        thread::scope(|scope| {
            scope.spawn(|| queue.finish());
            let trace = Trace::once(|trace| trace.all("wait").len() >= 3 && !trace.all("device").is_empty());
            let waits = trace.all("wait");
            assert_eq!(trace.names("device"), ["set"]);
            assert_eq!(waits.last().unwrap()["ph"], "B");
            assert_ne!(waits.last().unwrap()["tid"], trace.named("urEventWait")["tid"]);
            drop(held);
        });
    });
}

#[test]
fn commands_are_recorded_though_nothing_is_released() {
    let traced = Trace::of(test().may_leak(), |t| {
        let queue = t.queue(IN_ORDER);
        queue.event(&t.empty(), &[]).wait();
        std::mem::forget(queue);
    });
    traced.inspect(|(trace, _)| assert_eq!(trace.names("device"), ["empty"]));
}

#[test]
fn a_long_run_reuses_its_events() {
    const LAUNCHES: usize = 6000;
    let traced = Trace::of(test().noop().without_env("ZEAL_SUBMIT"), |t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        (0..LAUNCHES).for_each(|_| queue.submit(&launch));
        assert!(t.control.counter("live:event") < LAUNCHES as u64 / 2);
        queue.finish();
    });
    traced.inspect(|(trace, _)| assert_eq!(trace.all("device").len(), LAUNCHES));
}

#[test]
fn a_buffers_calls_transfers_and_migrations_name_it() {
    let traced = Trace::of(test().devices(2, true), |t| {
        let (buffers, mut host) = ([t.buffer(64), t.buffer(64)], [0u32; 16]);
        let queues = [0, 1].map(|index| t.queue_on(t.devices[index], IN_ORDER));
        let [from, to] = buffers.each_ref().map(Owned::raw);
        println!("{}", json!([format!("{from:p}"), format!("{to:p}")]));
        let (queue, host) = (queues[0].raw(), host.as_mut_ptr().cast());
        // SAFETY: the handles are alive, and the write blocks.
        unsafe {
            check(Ur.urEnqueueMemBufferWrite(queue, from, true, 0, 64, host, 0, null(), null_mut()));
            check(Ur.urEnqueueMemBufferCopy(queue, from, to, 0, 0, 64, 0, null(), null_mut()));
        }
        queues[0].finish();
        queues[1].submit(&t.kernel("add").launch(16, [Arg::from(&buffers[1]), 1u32.into()]));
        queues[1].finish();
    });
    let Some((trace, output)) = traced else { return };
    let [from, to]: [Value; 2] =
        output.stdout.lines().find_map(|line| serde_json::from_str(line).ok()).unwrap();
    assert_eq!(trace.named("urMemBufferCreate")["args"]["memory"], from);
    let spans = trace.all("device").into_iter();
    let spans: Vec<_> = spans
        .map(|span| json!([name(span), span["args"]["memory"], span["args"]["second_memory"]]))
        .collect();
    for expected in
        [json!(["copy", from, null]), json!(["copy", from, to]), json!(["migration or semaphore", to, null])]
    {
        assert!(spans.contains(&expected), "{expected} is not in {spans:?}");
    }
}

#[test]
fn a_file_that_cannot_be_written_costs_one_warning() {
    let output = test().zeal_only().env("ZEAL_TRACE", "/no/such/folder/trace.json").output(|t| {
        t.queue(IN_ORDER).event(&t.empty(), &[]).wait();
    });
    output.inspect(|output| {
        assert_eq!(output.stderr.matches("cannot write the timeline").count(), 1, "{output}")
    });
}

#[test]
fn launches_that_ran_in_a_list_are_marked() {
    let test = test().profile(Profile::Battlemage).env("ZEAL_SUBMIT", "auto").env("ZEAL_HOLD_US", "1000000");
    let traced = Trace::of(test.env("ZEAL_STATS", "1"), |t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        for _ in 0..20 {
            (0..50).for_each(|_| queue.submit(&launch));
            queue.finish();
        }
    });
    let Some((trace, output)) = traced else { return };
    let alone = trace.all("device").into_iter().filter(|span| span["args"]["in_list"] != true).count();
    let words = Vec::from_iter(output.stderr.split_whitespace()).join(" ");
    assert!(alone < 500 && words.contains(&format!("launches alone {alone} ")), "{alone}\n{output}");
}
