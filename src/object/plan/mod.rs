//! Checks the commands that touch memory and plans their [`Steps`], for queues and command buffers alike.

mod buffer;
mod fill;
mod image;
mod steps;
mod transfer;
mod usm;

pub use buffer::{Side, buffer_copy, buffer_copy_rect, buffer_fill};
pub use fill::{MAX_NATIVE_PATTERN, check_pattern};
pub use image::{BindlessSide, bindless_copy, image_part};
pub use steps::Steps;
pub use transfer::{Extent, Planner, Rect, extent, offset_of, point};
pub use usm::{advise, check_copy, check_fill, prefetch, rows};
