//! The atomics of protocols in shared memory. In unit tests loom can stand behind them.

#[cfg(not(test))]
pub(crate) use {
    super::os::full_fence,
    std::sync::atomic::{AtomicU32, AtomicU64},
};

#[cfg(test)]
pub(crate) use model::{AtomicU32, AtomicU64, check, full_fence};

/// loom's atomics cannot lie in mapped memory. So inside [`check`], each address stands for one.
#[cfg(test)]
mod model {
    use loom::sync::atomic as modelled;
    use std::cell::RefCell;
    use std::rc::Rc;
    use std::sync::atomic::{self, Ordering};

    /// Each with the address that has taken it. They are made before any thread starts.
    type Pool = Vec<(Option<usize>, Rc<modelled::AtomicU64>)>;

    // All of loom's threads run on the caller's.
    thread_local!(static POOL: RefCell<Pool> = const { RefCell::new(Vec::new()) });

    /// Runs a model that uses at most this many atomics, in every way that loom finds.
    pub(crate) fn check(atomics: usize, model: fn()) {
        let mut checker = loom::model::Builder::new();
        (checker.preemption_bound, checker.max_branches) = (Some(3), 10_000);
        checker.check(move || {
            POOL.set((0..atomics).map(|_| (None, Rc::default())).collect());
            model();
            POOL.take();
        });
    }

    fn is_modelled() -> bool {
        POOL.with_borrow(|pool| !pool.is_empty())
    }

    pub(crate) fn full_fence() {
        if is_modelled() {
            modelled::fence(Ordering::SeqCst)
        } else {
            crate::base::os::full_fence()
        }
    }

    fn access<T>(address: usize, order: Ordering, op: impl Fn(&modelled::AtomicU64) -> T) -> T {
        let atomic = POOL.with_borrow_mut(|pool| {
            let place = pool.iter_mut().find(|it| it.0.is_none_or(|taken| taken == address));
            let place = place.expect("the model has too few atomics");
            place.0 = Some(address);
            place.1.clone()
        });
        // loom gives only fences a total order.
        if order == Ordering::SeqCst {
            full_fence();
        }
        op(&atomic)
    }

    macro_rules! atomic {
        ($name:ident, $int:ty) => {
            #[repr(transparent)]
            pub(crate) struct $name(atomic::$name);

            #[allow(dead_code, reason = "not every width needs each")]
            impl $name {
                pub(crate) fn new(value: $int) -> Self {
                    Self(value.into())
                }

                fn address(&self) -> usize {
                    std::ptr::from_ref(self).addr()
                }

                pub(crate) fn load(&self, order: Ordering) -> $int {
                    match is_modelled() {
                        true => access(self.address(), order, |it| it.load(order)) as $int,
                        false => self.0.load(order),
                    }
                }

                pub(crate) fn store(&self, value: $int, order: Ordering) {
                    match is_modelled() {
                        true => access(self.address(), order, |it| it.store(value.into(), order)),
                        false => self.0.store(value, order),
                    }
                }

                pub(crate) fn compare_exchange(
                    &self,
                    old: $int,
                    new: $int,
                    order: Ordering,
                    failure: Ordering,
                ) -> Result<$int, $int> {
                    if !is_modelled() {
                        return self.0.compare_exchange(old, new, order, failure);
                    }
                    let (old, new) = (old.into(), new.into());
                    access(self.address(), order, |it| it.compare_exchange(old, new, order, failure))
                        .map(|old| old as $int)
                        .map_err(|seen| seen as $int)
                }

                atomic!(@update $int, swap fetch_add fetch_sub);
            }

            impl std::ops::Deref for $name {
                type Target = atomic::$name;

                fn deref(&self) -> &atomic::$name {
                    &self.0
                }
            }
        };
        (@update $int:ty, $($op:ident)*) => {$(
            pub(crate) fn $op(&self, value: $int, order: Ordering) -> $int {
                match is_modelled() {
                    true => access(self.address(), order, |it| it.$op(value.into(), order)) as $int,
                    false => self.0.$op(value, order),
                }
            }
        )*};
    }

    atomic!(AtomicU32, u32);
    atomic!(AtomicU64, u64);
}
