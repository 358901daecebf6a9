//! The pools that a program can name.

use std::sync::Arc;

use ur_sys::*;

use super::heap::{PoolId, PoolState};
use super::{Effort, Shared};
use crate::abi::{Handle, Object, Ref};
use crate::config;
use crate::error::{Result, ensure};
use crate::object::{Context, Device};

#[derive(Clone, Copy, Default)]
pub struct PoolOptions {
    pub zeroed: bool,
    /// The largest pooled size and the smallest chunk, for every kind of memory.
    pub sizes: Option<(usize, usize)>,
    pub threshold: Option<usize>,
    pub max_size: usize,
}

pub struct Pool {
    shared: Arc<Shared>,
    id: PoolId,
    /// The address of the context's handle.
    pub context: usize,
    /// None for a device's default pool, which the context owns.
    owner: Option<Ref<Context>>,
}

impl Object for Pool {
    type Opaque = ur_usm_pool_handle_t_;
}

/// Where a device's stream-ordered allocations come from when they name no pool.
pub(super) struct DevicePools {
    device: usize,
    default: Ref<Pool>,
    /// The pool that the program has chosen instead, and the address of its handle.
    chosen: Option<(PoolId, usize)>,
}

impl Pool {
    pub fn new(context: &Handle<Context>, options: PoolOptions) -> Ref<Self> {
        Self::with_owner(context, options, Some(context.to_ref()))
    }

    fn with_owner(context: &Handle<Context>, options: PoolOptions, owner: Option<Ref<Context>>) -> Ref<Self> {
        let mut state = PoolState::new(config::get().usm_limits);
        (state.zeroed, state.threshold, state.max_size) =
            (options.zeroed, options.threshold, options.max_size);
        if let Some(sizes) = options.sizes {
            state.limits.kinds.iter_mut().for_each(|kind| (kind.max_pooled, kind.min_chunk) = sizes);
        }
        let shared = context.usm.shared.clone();
        let id = shared.heap.lock().pools.insert(state);
        let pool = Ref::new(Self { shared, id, context: context.raw().expose_provenance(), owner });
        pool.state(|state| state.handle = pool.raw().expose_provenance());
        pool
    }

    pub fn is_default(&self) -> bool {
        self.owner.is_none()
    }

    pub fn state<R>(&self, use_them: impl FnOnce(&mut PoolState) -> R) -> R {
        use_them(&mut self.shared.heap.lock().pools[self.id])
    }

    /// The pool's name in the requests of `context`.
    pub fn id_in(&self, context: &Context) -> Result<PoolId> {
        let own = Arc::ptr_eq(&self.shared, &context.usm.shared);
        ensure!(own, INVALID_CONTEXT, "the pool belongs to another context");
        Ok(self.id)
    }

    /// The bytes that the pool has from the driver, once the frees whose work is done are complete.
    pub fn reserved(&self) -> usize {
        let _ = self.shared.reclaim(Effort::Poll);
        self.state(|state| state.reserved.now)
    }

    pub fn set_threshold(&self, bytes: usize) {
        let unused = self.shared.heap.lock().set_threshold(self.id, bytes);
        self.shared.give_back(unused);
    }

    pub fn trim(&self, context: &Context, keep: usize) -> Result<()> {
        let id = self.id_in(context)?;
        self.shared.reclaim(Effort::Poll)?;
        let unused = self.shared.heap.lock().trim(Some(id), keep);
        self.shared.give_back(unused);
        Ok(())
    }

    fn of_device<R>(
        context: &Handle<Context>,
        device: &Device,
        use_them: impl FnOnce(&mut DevicePools) -> R,
    ) -> R {
        let mut all = context.usm.device_pools.lock();
        let index = all.iter().position(|pools| pools.device == device.index).unwrap_or_else(|| {
            let default = Self::with_owner(context, PoolOptions::default(), None);
            all.push(DevicePools { device: device.index, default, chosen: None });
            all.len() - 1
        });
        use_them(&mut all[index])
    }

    pub fn default_of(context: &Handle<Context>, device: &Device) -> ur_usm_pool_handle_t {
        Self::of_device(context, device, |pools| pools.default.raw())
    }

    /// The device's pool for stream-ordered allocations, and the address of its handle.
    pub fn current_of(context: &Handle<Context>, device: &Device) -> (PoolId, usize) {
        Self::of_device(context, device, |pools| {
            pools.chosen.unwrap_or((pools.default.id, pools.default.raw().expose_provenance()))
        })
    }

    pub fn choose(pool: &Handle<Self>, context: &Handle<Context>, device: &Device) -> Result<()> {
        let chosen = Some((pool.id_in(context)?, pool.raw().expose_provenance()));
        Self::of_device(context, device, |pools| pools.chosen = chosen);
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if let Some(context) = &self.owner {
            for pools in context.usm.device_pools.lock().iter_mut() {
                pools.chosen.take_if(|chosen| chosen.0 == self.id);
            }
            let _ = self.shared.reclaim(Effort::Poll);
        }
        let unused = self.shared.heap.lock().close(self.id);
        self.shared.give_back(unused);
    }
}
