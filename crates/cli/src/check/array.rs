//! Arrays whose right contents are known at every step.
//!
//! Each holds an affine function of the index, and the one kernel applies another to every item. So two
//! numbers say what an array should hold, and steps that run out of order give a different pair.

use std::cell::Cell;

/// `x * factor + offset`, with wrapping.
#[derive(Clone, Copy)]
pub struct Affine {
    pub factor: u32,
    pub offset: u32,
}

impl Affine {
    /// A different one for each number. Its factor is odd, so it loses nothing of what came before.
    pub fn numbered(number: u32) -> Self {
        Self { factor: number.wrapping_mul(8).wrapping_add(3), offset: number.wrapping_add(1) }
    }

    fn of(self, x: u32) -> u32 {
        x.wrapping_mul(self.factor).wrapping_add(self.offset)
    }

    /// This, applied that many times. It takes a few steps however many that is, so a measurement does not count it.
    pub fn repeated(self, times: u32) -> Self {
        if times == 0 {
            return Self { factor: 1, offset: 0 };
        }
        let pairs = self.then(self).repeated(times / 2);
        if times % 2 == 1 { pairs.then(self) } else { pairs }
    }

    pub fn then(self, next: Self) -> Self {
        Self { factor: self.factor.wrapping_mul(next.factor), offset: next.of(self.offset) }
    }
}

pub struct Array {
    pub pointer: *mut u32,
    pub items: usize,
    pub is_on_host: bool,
    /// What it holds once all that was submitted has run.
    pub holds: Cell<Affine>,
}

impl Array {
    /// # Safety
    /// `pointer` has room for `items`, is never freed, and is the host's to use if `is_on_host`.
    pub unsafe fn new(pointer: *mut u32, items: usize, is_on_host: bool) -> Self {
        Self { pointer, items, is_on_host, holds: Cell::new(Affine { factor: 0, offset: 0 }) }
    }

    /// Memory that the driver knows nothing of.
    pub fn pageable(items: usize) -> Self {
        // SAFETY: the vector is leaked.
        unsafe { Self::new(vec![0; items].leak().as_mut_ptr(), items, true) }
    }

    /// What the array should hold at this point of the program, to be used now or by a host task.
    pub fn contents(&self) -> Contents {
        assert!(self.is_on_host, "the host cannot reach device memory");
        Contents { pointer: self.pointer, items: self.items, values: self.holds.get() }
    }

    /// New contents, which the caller is to [`write`](Contents::write).
    pub fn renew(&self, number: u32) -> Contents {
        self.holds.set(Affine::numbered(number));
        self.contents()
    }
}

/// Its accesses are volatile, because a faulty device may be at the memory too.
pub struct Contents {
    pointer: *mut u32,
    items: usize,
    values: Affine,
}

// SAFETY: the memory is never freed, and belongs to no thread.
unsafe impl Send for Contents {}

impl Contents {
    pub fn write(self) {
        for index in 0..self.items {
            // SAFETY: the index is within the array, which is on the host.
            unsafe { self.pointer.add(index).write_volatile(self.values.of(index as u32)) };
        }
    }

    /// `when` begins the message of a failure.
    pub fn verify(self, when: &str) -> Result<(), String> {
        // SAFETY: as in `write`.
        let is_wrong = |&index: &usize| unsafe { self.pointer.add(index).read_volatile() } != self.values.of(index as u32);
        match (0..self.items).filter(is_wrong).count() {
            0 => Ok(()),
            wrong => Err(format!("{when}, {wrong} of {} values are wrong", self.items)),
        }
    }
}
