//! Where Intel's driver passes downloads through a staging buffer.

use std::ops::RangeInclusive;

use crate::Device;

/// Release 26.01.
const FIRST_BUILD: u32 = 36711;
/// The major IP versions of Xe2 and Xe3: Battlemage, Lunar Lake and Panther Lake.
const ARCHITECTURES: RangeInclusive<u32> = 20..=30;

impl Device {
    /// Whether the driver is known to stage copies to pageable memory, and to block in their appends.
    #[inline]
    pub fn stages_downloads(&self) -> bool {
        self.is_intel_gpu()
            && ARCHITECTURES.contains(&(self.ip_version >> 22))
            && self.driver.build() >= FIRST_BUILD
    }
}
