//! Knows whether pending commands use an object, and whether the program has destroyed it.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::referee::Rule;
use crate::{INVALID, Result};

pub struct Usage {
    /// The rule that changing the object too early breaks, and what to call the object.
    rule: Rule,
    noun: &'static str,
    pending: AtomicUsize,
    destroyed: AtomicBool,
    /// What was destroyed too early is kept here, so that the commands still find it.
    remains: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Usage {
    pub fn new(rule: Rule, noun: &'static str) -> Arc<Self> {
        Arc::new(Self { rule, noun, pending: 0.into(), destroyed: false.into(), remains: Mutex::new(None) })
    }

    pub fn acquire(&self) {
        self.pending.fetch_add(1, SeqCst);
    }

    pub fn release(&self) {
        if self.pending.fetch_sub(1, SeqCst) == 1 && self.destroyed.load(SeqCst) {
            self.remains.lock().take();
        }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.pending.load(SeqCst) != 0
    }

    pub fn is_destroyed(&self) -> bool {
        self.destroyed.load(SeqCst)
    }

    /// Reports if the object is in use while the program does what `verb` says.
    pub fn expect_idle(&self, verb: &str) {
        if self.is_pending() {
            self.rule.report(format_args!("{} was {verb} while a pending command uses it", self.noun));
        }
    }

    pub fn expect_alive(&self) -> Result {
        if self.is_destroyed() {
            let detail = format!("a command was submitted that uses {} which no longer exists", self.noun);
            return Rule::UsedAfterDestroy.refuse(INVALID, detail);
        }
        Ok(())
    }

    pub fn destroy(&self) {
        self.expect_idle("destroyed");
        self.destroyed.store(true, SeqCst);
    }

    /// Marks the object destroyed, and drops `remains` once no pending command uses it.
    pub fn destroy_later(&self, remains: impl Any + Send) {
        *self.remains.lock() = Some(Box::new(remains));
        self.destroyed.store(true, SeqCst);
        if !self.is_pending() {
            self.remains.lock().take();
        }
    }
}
