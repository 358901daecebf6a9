//! Waits between devices that have no peer access.
//!
//! A counter-based event lives in its device's memory. So a spare list on that device waits for it and
//! signals a host-visible pool event, which any device can wait for. The list is not in order, because on
//! an in-order one the driver may make the pool event counter-based too.

use std::collections::VecDeque;

use event_pool::{Event, Provider};
use level_zero::{Command, Device, ImmediateOptions, List, Result};

use crate::route::append;

/// Each timeline that is waited for at once takes a bridge. Those beyond this many go once they are idle.
const KEPT: usize = 8;

struct Bridge {
    device: &'static Device,
    list: List,
    /// Each event waited for, and its stand-in, until that is signalled.
    crossings: VecDeque<[Event; 2]>,
}

impl Bridge {
    fn is_idle(&mut self) -> Result<bool> {
        while let Some([_, stand_in]) = self.crossings.front()
            && stand_in.is_complete()?
        {
            self.crossings.pop_front();
        }
        Ok(self.crossings.is_empty())
    }

    /// Whether `event` would be held up by nothing that it does not follow anyway.
    fn can_carry(&mut self, event: &Event) -> Result<bool> {
        Ok(self.is_idle()?
            || self.crossings.back().is_some_and(|[last, _]| {
                last.timeline().is_some_and(|timeline| event.is_on(timeline)) && last.point() <= event.point()
            }))
    }
}

#[derive(Default)]
pub(crate) struct Bridges {
    /// The waiting device, the signalling one, and whether the first can access the second.
    access: Vec<(&'static Device, &'static Device, bool)>,
    bridges: Vec<Bridge>,
}

impl Bridges {
    /// `event`, which has been sent, or a stand-in for it if `waiter` cannot wait for it.
    pub fn reach(&mut self, provider: &Provider, waiter: &'static Device, event: &Event) -> Result<Event> {
        match event.device() {
            Some(device)
                if device.capabilities.counter_events.is_ok()
                    && !event.is_blank()
                    && !self.can_access(waiter, device)? =>
            {
                self.cross(provider, device, event)
            }
            _ => Ok(event.clone()),
        }
    }

    /// The stand-ins, perhaps pending, of the events that are `wanted`.
    pub fn stand_ins(&self, wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
        let crossings = self.bridges.iter().flat_map(|bridge| &bridge.crossings);
        crossings.filter(|[event, _]| wanted(event)).map(|[_, stand_in]| stand_in.clone()).collect()
    }

    fn can_access(&mut self, waiter: &'static Device, device: &'static Device) -> Result<bool> {
        if let Some(known) = self.access.iter().find(|known| known.0 == waiter && known.1 == device) {
            return Ok(known.2);
        }
        waiter.can_access(device).inspect(|&answer| self.access.push((waiter, device, answer)))
    }

    fn cross(&mut self, provider: &Provider, device: &'static Device, event: &Event) -> Result<Event> {
        while self.bridges.len() > KEPT
            && let Some(last) = self.bridges.last_mut()
            && last.is_idle()?
        {
            self.bridges.pop();
        }
        let mut index = 0;
        while let Some(bridge) = self.bridges.get_mut(index)
            && !(bridge.device == device && bridge.can_carry(event)?)
        {
            index += 1;
        }
        if index == self.bridges.len() {
            let list = List::immediate(&provider.context, device, ImmediateOptions::default())?;
            self.bridges.push(Bridge { device, list, crossings: VecDeque::new() });
        }
        let (bridge, stand_in) = (&mut self.bridges[index], provider.foreign(provider.native(false)?));
        append(&mut bridge.list, Command::BARRIER, &[event], Some(&stand_in))?;
        bridge.crossings.push_back([event.clone(), stand_in.clone()]);
        Ok(stand_in)
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        if let Some([_, stand_in]) = self.crossings.back() {
            let _ = stand_in.wait();
        }
    }
}
