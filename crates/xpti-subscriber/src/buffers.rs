//! Turns notifications into events.
//!
//! Each buffer gets a number, which all its events carry. Each of its allocations also names its memory:
//! a host address, or the UR memory object that the adapter's transfers name too. XPTI does not say which.
//! The first accessors come before any allocation.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use trace::{Event, Timeline, Track};

use crate::xpti::{Notification, Source};

/// `sycl::access::target` and `sycl::access::mode`: the first value, and the names from there on.
const TARGETS: (u32, &[&str]) = (
    2014,
    &["device", "constant_buffer", "local", "image", "host", "host_image", "image_array", "host_task"],
);
const MODES: (u32, &[&str]) =
    (1024, &["read", "write", "read_write", "discard_write", "discard_read_write", "atomic"]);

/// The name of every buffer's life. A viewer gives each name a row, and a program may have thousands.
const LIFE: &str = "buffer";

/// The buffers alive, by address. Addresses are used again, and numbers are not.
static BUFFERS: Mutex<Buffers> = Mutex::new(Buffers { alive: BTreeMap::new(), made: 0 });

struct Buffers {
    alive: BTreeMap<usize, Buffer>,
    made: u64,
}

#[derive(Clone)]
struct Buffer {
    number: u64,
    allocations: Vec<usize>,
}

impl Buffer {
    fn name(&self) -> String {
        format!("buffer {}", self.number)
    }

    fn tag(&self, event: Event) -> Event {
        let allocations: Vec<_> = self.allocations.iter().map(|memory| format!("{memory:#x}")).collect();
        event.with("buffer", self.number).with("allocations", allocations)
    }
}

pub fn record(timeline: &Timeline, notification: Notification) {
    let event = BUFFERS.lock().event(notification, trace::now());
    event.into_iter().for_each(|event| timeline.record(event));
}

impl Buffers {
    fn event(&mut self, notification: Notification, now: u64) -> Option<Event> {
        let mark = |category, name: &str| Event::mark(category, name, Track::this_thread(), now);
        Some(match notification {
            Notification::Constructed { buffer: address, element_type, element_size, range, source } => {
                // A sub-buffer or a reinterpreted buffer is reported under its parent's address.
                let known = self.alive.get(&address).cloned();
                let buffer = known.clone().unwrap_or_else(|| self.add(address));
                let event = match known {
                    Some(_) => mark("buffer", &format!("view of {}", buffer.name())),
                    None => Event::birth("buffer", LIFE, buffer.number, now),
                };
                let event = event.with("element_type", element_type).with("element_size", element_size);
                locate(buffer.tag(event).with("range", range), source)
            }
            Notification::Destroyed { buffer } => {
                let buffer = self.alive.remove(&buffer)?;
                Event::death("buffer", LIFE, buffer.number, now)
            }
            Notification::Allocated { buffer, memory } => {
                let buffer = self.alive.get_mut(&buffer)?;
                buffer.allocations.push(memory);
                buffer.tag(mark("buffer", &format!("allocate {}", buffer.name()))).with_memory(memory)
            }
            Notification::Released { buffer, memory } => {
                let buffer = self.alive.get_mut(&buffer)?;
                buffer.allocations.retain(|&own| own != memory);
                buffer.tag(mark("buffer", &format!("release {}", buffer.name()))).with_memory(memory)
            }
            Notification::Accessor { buffer, target, mode, source } => {
                let (target, mode) = (name_of(target, TARGETS), name_of(mode, MODES));
                let event = mark("accessor", &format!("{target} accessor ({mode})"));
                let event = locate(event.with("target", target).with("mode", mode), source);
                self.alive.get(&buffer).into_iter().fold(event, |event, buffer| buffer.tag(event))
            }
        })
    }

    fn add(&mut self, address: usize) -> Buffer {
        self.made += 1;
        self.alive.entry(address).or_insert(Buffer { number: self.made, allocations: Vec::new() }).clone()
    }
}

fn name_of(value: u32, (first, names): (u32, &[&str])) -> String {
    names.get(value.wrapping_sub(first) as usize).map_or_else(|| value.to_string(), |&name| name.into())
}

fn locate(event: Event, Source { file, function, line, column }: Source) -> Event {
    event.with("file", file).with("function", function).with("line", line).with("column", column)
}
