//! Native events, counter-based or from a pool.

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use level_zero_sys::*;

use crate::api::Api;
use crate::descriptor::Descriptor;
use crate::error::ready;
use crate::{Context, Device, Ownership, Raw, Result};

const FIRST_BUILD_THAT_SHARES_EVENTS: u32 = 38646;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventOptions {
    /// Records when its command started and ended.
    pub timed: bool,
    /// Can be opened by another process.
    pub shared: bool,
}

fn flag(condition: bool, flag: u32) -> u32 {
    if condition { flag } else { 0 }
}

/// Room for host-visible events that every device of the context can use.
pub struct EventPool {
    raw: Raw<_ze_event_pool_handle_t>,
    /// The slots that no event has had yet are those below this one.
    unused: AtomicU32,
    context: Arc<Context>,
}

impl EventPool {
    pub fn new(context: &Arc<Context>, count: u32, options: EventOptions) -> Result<Arc<Self>> {
        let flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE
            | flag(options.timed, ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP)
            | flag(options.shared, ZE_EVENT_POOL_FLAG_IPC);
        let desc = ze_event_pool_desc_t { flags, count, ..Descriptor::new() };
        let mut raw = ptr::null_mut();
        // SAFETY: the descriptor and the output are locals.
        unsafe {
            call!(context.api(), zeEventPoolCreate(context.raw(), &desc, 0, ptr::null_mut(), &mut raw))
        }?;
        Ok(Arc::new(Self { raw: Raw(raw), unused: AtomicU32::new(count), context: context.clone() }))
    }

    pub fn is_used_up(&self) -> bool {
        self.unused.load(Relaxed) == 0
    }

    /// Makes an event in a slot that has had none.
    ///
    /// # Panics
    /// If the pool [is used up](Self::is_used_up).
    pub fn event(self: &Arc<Self>) -> Result<Event> {
        let unused = self.unused.fetch_update(Relaxed, Relaxed, |unused| unused.checked_sub(1));
        let index = unused.expect("the pool has an unused slot") - 1;
        let desc = ze_event_desc_t { index, signal: ZE_EVENT_SCOPE_FLAG_HOST, ..Descriptor::new() };
        let mut raw = ptr::null_mut();
        // SAFETY: the descriptor and the output are locals.
        unsafe { call!(self.context.api(), zeEventCreate(self.raw.0, &desc, &mut raw)) }?;
        Ok(Event::new(&self.context, raw, Origin::Pool { _pool: self.clone() }))
    }
}

impl Drop for EventPool {
    fn drop(&mut self) {
        // SAFETY: its events hold the pool, so they are gone.
        let _ = unsafe { call!(self.context.api(), zeEventPoolDestroy(self.raw.0)) };
    }
}

enum Origin {
    Pool {
        _pool: Arc<EventPool>,
    },
    Counter,
    Adopted(Ownership),
    /// Made to be opened by other processes.
    Shared,
    Opened,
}

pub struct Event {
    raw: Raw<_ze_event_handle_t>,
    api: &'static Api,
    origin: Origin,
    /// Whether it is known to be both counter-based and timed.
    is_timed_counter: bool,
    context: Arc<Context>,
}

/// A borrowed event, laid out as the driver wants it in a wait list.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct EventRef<'a>(pub(crate) ze_event_handle_t, PhantomData<&'a Event>);

impl Event {
    fn new(context: &Arc<Context>, raw: ze_event_handle_t, origin: Origin) -> Self {
        Self { raw: Raw(raw), api: context.api(), origin, is_timed_counter: false, context: context.clone() }
    }

    /// An event that names a point of the immediate in-order list that last signalled it. It needs no
    /// reset, and may be signalled again or destroyed while pending.
    pub fn counter_based(context: &Arc<Context>, device: &Device, options: EventOptions) -> Result<Self> {
        let mut raw = ptr::null_mut();
        let functions = &context.driver.functions;
        // The extension came first, and the core call took over its flags unchanged.
        let flags = ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE
            | ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE
            | flag(options.timed, ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP)
            | flag(options.shared, ZE_EVENT_COUNTER_BASED_FLAG_IPC);
        if functions.zexCounterBasedEventCreate2.is_some() {
            let desc = zex_counter_based_event_desc_t {
                flags,
                signalScope: ZE_EVENT_SCOPE_FLAG_HOST,
                ..Descriptor::new()
            };
            // SAFETY: the descriptor and the output are locals.
            unsafe {
                call!(functions, zexCounterBasedEventCreate2(context.raw(), device.raw(), &desc, &mut raw))
            }?;
        } else {
            let desc = ze_event_counter_based_desc_t {
                flags,
                signal: ZE_EVENT_SCOPE_FLAG_HOST,
                ..Descriptor::new()
            };
            // SAFETY: the descriptor and the output are locals.
            unsafe {
                call!(context.api(), zeEventCounterBasedCreate(context.raw(), device.raw(), &desc, &mut raw))
            }?;
        }
        let mut event =
            Self::new(context, raw, if options.shared { Origin::Shared } else { Origin::Counter });
        event.is_timed_counter = options.timed;
        Ok(event)
    }

    /// An event that lists of any two devices can signal and wait for, with or without peer access.
    pub fn between_devices(context: &Arc<Context>) -> Result<Self> {
        // Intel's driver turns a pool event into a counter in device memory when an in-order list
        // signals it, unless its pool can be shared between processes.
        EventPool::new(context, 1, EventOptions { shared: true, timed: false })?.event()
    }

    /// Whether this driver can share counter-based events between processes.
    pub fn can_share(device: &Device) -> bool {
        let api = device.driver.api;
        // Intel's adapter offers it from the same hardware and build on.
        device.capabilities.counter_events.is_ok()
            && device.is_battlemage_or_later()
            && device.driver.build() >= FIRST_BUILD_THAT_SHARES_EVENTS
            && device.driver.api_version() >= make_version(1, 15)
            && api.zeEventCounterBasedGetIpcHandle.is_some()
    }

    /// What another process needs to [`open`](Self::open) this event, if it was made to be shared.
    pub fn ipc_handle(&self) -> Result<Option<ze_ipc_event_counter_based_handle_t>> {
        if !matches!(self.origin, Origin::Shared) {
            return Ok(None);
        }
        let mut handle = Default::default();
        // SAFETY: the event is alive, and the output is a local.
        unsafe { call!(self.api, zeEventCounterBasedGetIpcHandle(self.raw(), &mut handle)) }
            .map(|()| Some(handle))
    }

    /// # Safety
    /// `handle` is from [`ipc_handle`](Self::ipc_handle). The driver uses the descriptors and offsets in it unchecked.
    pub unsafe fn open(context: &Arc<Context>, handle: ze_ipc_event_counter_based_handle_t) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the caller's promise, and the output is a local.
        unsafe { call!(context.api(), zeEventCounterBasedOpenIpcHandle(context.raw(), handle, &mut raw)) }?;
        Ok(Self::new(context, raw, Origin::Opened))
    }

    /// # Safety
    /// `raw` is an event of `context` that nobody else destroys while the result is used.
    pub unsafe fn adopt(context: &Arc<Context>, raw: ze_event_handle_t, ownership: Ownership) -> Self {
        Self::new(context, raw, Origin::Adopted(ownership))
    }

    /// Whether another process may have it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.origin, Origin::Shared | Origin::Opened)
    }

    /// Whether it was made elsewhere, and is ours to destroy.
    #[inline]
    pub fn was_given(&self) -> bool {
        matches!(self.origin, Origin::Adopted(Ownership::Owned))
    }

    pub fn driver(&self) -> &'static crate::Driver {
        self.context.driver
    }

    pub fn raw(&self) -> ze_event_handle_t {
        self.raw.0
    }

    #[inline]
    pub fn borrow(&self) -> EventRef<'_> {
        EventRef(self.raw.0, PhantomData)
    }

    /// Returns at once if the event is pending. An adopted event may not, as it is not known whether that is timed.
    #[inline]
    pub fn is_signalled(&self) -> Result<bool> {
        if self.is_timed_counter { self.try_wait() } else { self.query() }
    }

    /// A wait that gives up at once if the event is pending. Otherwise it does all that a wait does, which includes
    /// any [cache flush](Device::needs_cache_flush).
    pub fn try_wait(&self) -> Result<bool> {
        self.wait_within(Duration::ZERO)
    }

    /// As [`try_wait`](Self::try_wait), but the driver first spins for up to `timeout`. That is too short for it to
    /// look for a hung device.
    #[inline]
    pub fn wait_within(&self, timeout: Duration) -> Result<bool> {
        let timeout = timeout.as_nanos().try_into().unwrap_or(u64::MAX);
        // SAFETY: the event is alive.
        ready(unsafe { call!(self.api, zeEventHostSynchronize(self.raw(), timeout)) })
    }

    /// Never flushes a cache. If the event is counter-based and times a kernel that has not finished, Intel's driver
    /// spins here for up to five seconds.
    #[inline]
    pub fn query(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        ready(unsafe { call!(self.api, zeEventQueryStatus(self.raw())) })
    }

    /// Blocks until the event is signalled. Drivers usually spin meanwhile.
    #[inline]
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { call!(self.api, zeEventHostSynchronize(self.raw(), u64::MAX)) }
    }

    /// For pool events only.
    pub fn signal(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { call!(self.api, zeEventHostSignal(self.raw())) }
    }

    /// For pool events only, and only when no command is still to signal it or wait for it.
    pub fn reset(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { call!(self.api, zeEventHostReset(self.raw())) }
    }

    /// When a timed event's command started and ended, in ticks of `kernelTimestampValidBits` bits. It blocks as a
    /// [query](Self::query) does, so the event should be signalled.
    pub fn ticks(&self) -> Result<[u64; 2]> {
        let mut result = ze_kernel_timestamp_result_t::default();
        // SAFETY: the output is a local.
        unsafe { call!(self.api, zeEventQueryKernelTimestamp(self.raw(), &mut result)) }?;
        Ok([result.global.kernelStart, result.global.kernelEnd])
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and is not used again.
        let _ = unsafe {
            match self.origin {
                Origin::Adopted(Ownership::Borrowed) => Ok(()),
                Origin::Opened => call!(self.api, zeEventCounterBasedCloseIpcHandle(self.raw())),
                _ => call!(self.api, zeEventDestroy(self.raw())),
            }
        };
    }
}
