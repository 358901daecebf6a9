//! Where Intel's driver passes copies of pageable memory through a staging buffer.

use std::ops::RangeInclusive;

use crate::Device;

/// Release 26.01.
const FIRST_BUILD: u32 = 36711;
/// The major IP versions of Xe2 and Xe3: Battlemage, Lunar Lake and Panther Lake.
const ARCHITECTURES: RangeInclusive<u32> = 20..=30;

impl Device {
    /// Whether the driver is known to stage copies to and from pageable memory, and to block in the append of a download.
    #[inline]
    pub fn stages_copies(&self) -> bool {
        self.is_intel_gpu()
            && ARCHITECTURES.contains(&(self.ip_version >> 22))
            && self.driver.build() >= FIRST_BUILD
    }
}
