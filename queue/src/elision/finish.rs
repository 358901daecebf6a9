//! When finishing a lane needs no driver call.
//!
//! Only the list's own idle query prints device `printf` and reports asserts, so a completed event does not count.

/// The lane's last point when its list was last found idle.
#[derive(Default)]
pub(crate) struct LastIdle(pub u64);

impl LastIdle {
    /// Others may have appended to a `shared` list without the lane's knowledge.
    #[inline]
    pub fn still_holds(&self, last_point: u64, shared: bool) -> bool {
        self.0 == last_point && !shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finish_is_skipped_only_if_nothing_can_have_been_appended() {
        let idle = LastIdle(4);
        assert!(idle.still_holds(4, false) && !idle.still_holds(5, false) && !idle.still_holds(4, true));
    }
}
