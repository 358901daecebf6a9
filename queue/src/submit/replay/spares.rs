//! Empty regular lists, made ahead of their use.
//!
//! Making a list costs as much as four launches, which a short segment does not save at once. So that learning slows
//! no step down, a context makes a few when that is small beside what else it does: with a lane, or after a long segment.

use std::sync::Arc;

use level_zero::{Context, Device, List, RegularOptions, Result};
use threading::{Mutex, rank};

const SPARES_FOR_A_DEVICE: usize = 4;
pub(super) const IN_ORDER: RegularOptions = RegularOptions { in_order: true };

#[derive(Default)]
pub(crate) struct SpareLists(Mutex<Vec<(&'static Device, List)>, rank::Leaf>);

impl SpareLists {
    /// A failure only leaves fewer spares.
    pub(super) fn fill(&self, context: &Arc<Context>, device: &'static Device) {
        let mut spares = self.0.lock();
        let missing = SPARES_FOR_A_DEVICE - spares.iter().filter(|spare| spare.0 == device).count();
        spares.extend(
            (0..missing).map_while(|_| Some((device, List::regular(context, device, IN_ORDER).ok()?))),
        );
    }

    pub(super) fn take_or_make(&self, context: &Arc<Context>, device: &'static Device) -> Result<List> {
        let spare = self.0.lock().extract_if(.., |spare| spare.0 == device).next();
        spare.map_or_else(|| List::regular(context, device, IN_ORDER), |spare| Ok(spare.1))
    }
}
