//! Waits between devices that have no peer access.
//!
//! A counter-based event lives in its device's memory. So a *signal list* on that device waits for it and
//! signals a *proxy*: a host-visible pool event, which any device can wait for. The list is not in order, because on
//! an in-order one the driver may make the pool event counter-based too.

use std::collections::VecDeque;

use event_pool::{Event, Provider};
use level_zero::{Command, Device, ImmediateOptions, List, Result, Sync};

/// Each timeline that is waited for at once takes a signal list. Those beyond this many go once they are idle.
const MAX_IDLE_LISTS: usize = 8;

struct SignalList {
    device: &'static Device,
    list: List,
    /// Each event waited for, and its proxy, until that is signalled.
    pending: VecDeque<[Event; 2]>,
}

impl SignalList {
    fn is_idle(&mut self) -> Result<bool> {
        while let Some([_, proxy]) = self.pending.front()
            && proxy.is_complete()?
        {
            self.pending.pop_front();
        }
        Ok(self.pending.is_empty())
    }

    /// Whether the list is idle, or waits only for earlier events of the timeline of `event`.
    fn can_take(&mut self, event: &Event) -> Result<bool> {
        Ok(self.is_idle()?
            || self.pending.back().is_some_and(|[last, _]| {
                last.timeline().is_some_and(|timeline| event.is_on(timeline)) && last.point() <= event.point()
            }))
    }
}

#[derive(Default)]
pub(crate) struct CrossDevice {
    /// The waiting device, the signalling one, and whether the first can access the second.
    access: Vec<(&'static Device, &'static Device, bool)>,
    lists: Vec<SignalList>,
}

impl CrossDevice {
    /// `event`, which has been sent, or a proxy for it if `waiter` cannot wait for it.
    pub fn event_for(
        &mut self,
        provider: &Provider,
        waiter: &'static Device,
        event: &Event,
    ) -> Result<Event> {
        match event.device() {
            Some(device)
                if device.capabilities.counter_events.is_ok()
                    && !event.was_never_signalled()
                    && !self.can_access(waiter, device)? =>
            {
                self.make_proxy(provider, device, event)
            }
            _ => Ok(event.clone()),
        }
    }

    /// The proxies, perhaps pending, of the events that are `wanted`.
    pub fn proxies(&self, wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
        let pending = self.lists.iter().flat_map(|signaller| &signaller.pending);
        pending.filter(|[event, _]| wanted(event)).map(|[_, proxy]| proxy.clone()).collect()
    }

    fn can_access(&mut self, waiter: &'static Device, device: &'static Device) -> Result<bool> {
        if let Some(known) = self.access.iter().find(|known| known.0 == waiter && known.1 == device) {
            return Ok(known.2);
        }
        waiter.can_access(device).inspect(|&answer| self.access.push((waiter, device, answer)))
    }

    fn make_proxy(&mut self, provider: &Provider, device: &'static Device, event: &Event) -> Result<Event> {
        while self.lists.len() > MAX_IDLE_LISTS
            && let Some(last) = self.lists.last_mut()
            && last.is_idle()?
        {
            self.lists.pop();
        }
        let mut index = 0;
        while let Some(signaller) = self.lists.get_mut(index)
            && !(signaller.device == device && signaller.can_take(event)?)
        {
            index += 1;
        }
        if index == self.lists.len() {
            let list = List::immediate(&provider.context, device, ImmediateOptions::default())?;
            self.lists.push(SignalList { device, list, pending: VecDeque::new() });
        }
        let (signaller, proxy) = (&mut self.lists[index], provider.foreign(provider.native(false)?));
        event.pin();
        let native = event.native();
        let sync = Sync { waits: &[native.borrow()], signal: Some(proxy.own_native().borrow()) };
        signaller.list.append(Command::BARRIER, sync)?;
        signaller.pending.push_back([event.clone(), proxy.clone()]);
        Ok(proxy)
    }
}

impl Drop for SignalList {
    fn drop(&mut self) {
        if let Some([_, proxy]) = self.pending.back() {
            let _ = proxy.wait();
        }
    }
}
