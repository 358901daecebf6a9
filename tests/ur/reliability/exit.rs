//! The start and the end of a process.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::time::Duration;
use std::{mem, thread};

use test_support::*;

use super::entry_point;
use crate::commands::*;

const LATE: &str = "the late work is done";

type Late = Mutex<Option<Box<dyn FnOnce() + Send>>>;

static AT_EXIT: Late = Mutex::new(None);
static AFTER_LIBRARIES: Late = Mutex::new(None);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *const c_void) -> c_int;
}

fn run_at_exit(late: &'static Late) {
    extern "C" fn run(_: c_int, late: *mut c_void) {
        // SAFETY: it is the static that is passed below.
        if let Some(work) = unsafe { &*late.cast::<Late>() }.lock().unwrap().take() {
            work();
            eprintln!("{LATE}");
        }
    }
    // SAFETY: the handler and its argument last as long as the process.
    assert_eq!(unsafe { on_exit(run, std::ptr::from_ref(late).cast()) }, 0);
}

/// A handler that is added while the libraries' destructors run comes after all of them. That is where a
/// SYCL runtime's own destructor comes, once a library that needs it has been loaded after the driver.
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn destructor() {
        run_at_exit(&AFTER_LIBRARIES);
    }
    destructor
};

/// Starts the stack, and never stops it.
fn forever() -> &'static Fixture {
    Box::leak(Box::new(Fixture::new()))
}

fn assert_late_work_is_done(output: Option<Output>) {
    output.inspect(|output| assert!(output.stderr.contains(LATE), "{output}"));
}

/// Each kind of queue, with work that nobody has waited for.
fn busy_objects(context: &Context) -> (Vec<Event>, Usm<u32>, [Queue; 4]) {
    let (data, queues) = (context.host(&[0; 4]), QUEUE_KINDS.map(|flags| context.queue(flags)));
    (queues.iter().map(|queue| queue.event(&Fill::new(&data, 1), &[])).collect(), data, queues)
}

#[test]
fn static_objects_are_used_and_released_at_exit() {
    // The loader counts its leaks before that.
    assert_late_work_is_done(test().zeal_only().may_leak().run_bare(|| {
        // As for a static object that is made first, and so destroyed after those of the libraries.
        run_at_exit(&AT_EXIT);
        let t = forever();
        let (events, data, queues) = busy_objects(t);
        *AT_EXIT.lock().unwrap() = Some(Box::new(move || {
            events.iter().for_each(Event::wait);
            queues[0].event(&Fill::new(&data, 2), &[]).wait();
            t.assert_data(&data, &[2; 4]);
            drop((busy_objects(t), events, data, queues));
            // SAFETY: `forever` boxed it, and nothing else refers to it now.
            drop(unsafe { Box::from_raw(std::ptr::from_ref(t).cast_mut()) });
        }));
    }));
}

#[test]
fn releases_succeed_even_after_the_driver_has_gone() {
    assert_late_work_is_done(test().zeal_only().may_leak().run_bare(|| {
        let t = forever();
        let context = Box::leak(Box::new(Context::new(&t.devices)));
        let (queue, data, kernel) =
            (context.queue(BATCHED), context.device_memory::<u32>(1 << 21), context.kernel("set"));
        let event = queue.event(&context.set(&data, 1).global(&[1]), &[]);
        // The UR loader has gone too. Each call is a function and its arguments.
        let call = |name, first: usize, second: usize| {
            (entry_point(t, name).unwrap().expose_provenance(), first, second)
        };
        let mut calls = vec![
            call("urUSMFree", context.raw().addr(), data.raw().addr()),
            call("urEventRelease", event.into_raw().addr(), 0),
            call("urQueueRelease", queue.into_raw().addr(), 0),
            call("urKernelRelease", kernel.raw().addr(), 0),
            call("urProgramRelease", context.ready_program().raw().addr(), 0),
        ];
        calls.extend([call("urContextRelease", context.raw().addr(), 0); 2]);
        mem::forget((data, kernel));
        *AFTER_LIBRARIES.lock().unwrap() = Some(Box::new(move || {
            for (function, first, second) in calls {
                // SAFETY: each takes these handles, and a surplus argument is ignored.
                check(unsafe {
                    mem::transmute::<usize, extern "C" fn(usize, usize) -> u32>(function)(first, second)
                });
            }
        }));
    }));
}

#[test]
fn the_adapters_threads_leave_the_driver_alone_when_a_process_exits_with_work_in_flight() {
    let test = test().zeal_only().since(Release::V2026_0).may_leak();
    assert_late_work_is_done(test.run_bare(|| {
        let t = forever();
        let (held, objects, task) =
            (t.hold(), busy_objects(t), Box::leak(Box::new(HostTask(Box::new(|| {})))));
        objects.0.iter().for_each(|event| check(on_complete(event, || {})));
        objects.2.iter().cycle().take(200).for_each(|queue| queue.submit(task));
        let launch = t.empty();
        (0..500).for_each(|_| objects.2[0].submit(&launch));
        // Intel's driver waits for the device at exit.
        mem::forget(((t.setup.bed == Bed::Cpu).then_some(held), objects, launch));
        *AFTER_LIBRARIES.lock().unwrap() = Some(Box::new(move || match t.setup.bed {
            Bed::Cpu => assert_eq!(t.calls(|| t.settle()), 0),
            _ => t.settle(),
        }));
    }));
}

#[test]
fn an_exit_waits_for_a_query_of_the_adapters_thread_however_slow_it_is() {
    assert_late_work_is_done(test().zeal_only().bed(Bed::Cpu).may_leak().run_bare(|| {
        run_at_exit(&AT_EXIT);
        let t = forever();
        let (held, objects) = (t.hold(), busy_objects(t));
        check(on_complete(&objects.0[0], || {}));
        mem::forget((held, objects));
        let control = t.control;
        control.stall(Some("zeEventQueryStatus"));
        assert!(eventually(|| control.counter("stalled") == 1));
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(1500));
            control.stall(None);
        });
        *AT_EXIT.lock().unwrap() = Some(Box::new(move || assert_eq!(control.counter("stalled"), 0)));
    }));
}

#[test]
fn objects_are_released_by_the_destructor_of_another_threads_variable() {
    test().zeal_only().run(|t| {
        thread_local!(static KEPT: RefCell<Option<Box<dyn Send>>> = const { RefCell::new(None) });
        let context = Context::new(&t.devices);
        let objects = busy_objects(&context);
        let keep = move || {
            let kept = objects.0[0].raw();
            KEPT.set(Some(Box::new(objects)));
            // The adapter's own variable is made later, and so is gone by then.
            assert_ne!(ur!(urEventWait(0, &kept)), 0);
        };
        drop(context);
        thread::spawn(keep).join().unwrap();
    });
}

#[test]
fn the_loader_can_be_torn_down_and_started_again() {
    test().zeal_only().run_bare(|| {
        for value in 0..3 {
            let t = Fixture::new();
            let (data, _busy) = (t.host(&[1]), busy_objects(&t));
            t.queue(IN_ORDER).event(&t.add(&data, value), &[]).wait();
            t.assert_data(&data, &[1 + value]);
        }
    });
}

#[test]
fn a_fork_that_calls_exec_disturbs_no_work_in_flight() {
    test().zeal_only().run(|t| {
        let (held, (events, data, _queues)) = (t.hold(), busy_objects(t));
        // This forks, as it has something to do before the exec.
        execute(std::process::Command::new("true").env_remove("LD_LIBRARY_PATH"), Duration::from_secs(60))
            .assert_success();
        drop(held);
        events.iter().for_each(Event::wait);
        t.assert_data(&data, &[1; 4]);
    });
}
