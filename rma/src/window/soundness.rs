//! Each rule that the safe API's soundness rests on, as two programs that differ in one line: the
//! compiler must accept the first and refuse the second.

macro_rules! rules {
    ($($name:ident: $good:literal, $bad:literal;)*) => {$(
        #[doc = concat!("```no_run\n", rules!(around $good), "```\n```compile_fail\n", rules!(around $bad), "```")]
        struct $name;
    )*};
    (around $line:literal) => {
        concat!(
            "use ferry_rma::{Result, Via::Bound, Window};\n",
            "#[allow(unused)]\n",
            "fn rule(mut w: Window<u8>, group: &ferry_btl::Group, ctx: &mut ferry_btl::Context) -> Result<()> {\n",
            $line,
            "\nOk(()) }\n",
        )
    };
}

rules! {
    AnyBytesAreAnItem:
        "Window::<u8>::allocate(Bound, group, 1)?;",
        "Window::<bool>::allocate(Bound, group, 1)?;";
    ItemsHaveNoPadding:
        "Window::<[u16; 2]>::allocate(Bound, group, 1)?;",
        "Window::<(u8, u16)>::allocate(Bound, group, 1)?;";
    ASliceStaysUnderItsLock:
        "w.exclusive(Bound, |own| own[0])?;",
        "w.exclusive(Bound, |own| &own[0])?;";
    NoSliceDuringAnEpoch:
        "w.lock_all(Bound, |_| w.read(0, &mut [0]))?;",
        "w.lock_all(Bound, |_| w.exclusive(Bound, |_| ()))?;";
    ABorrowedBufferOutlivesTheScope:
        "let mut b = [0]; w.lock_all(Bound, |e| e.start_get(0, 0, &mut b))?;",
        "w.lock_all(Bound, |e| { let mut b = [0]; e.start_get(0, 0, &mut b) })?;";
    ABorrowedBufferIsNotReadInTheScope:
        "let mut b = [0]; w.lock_all(Bound, |e| { e.get(0, 0, &mut b)?; Ok(b[0]) })?;",
        "let mut b = [0]; w.lock_all(Bound, |e| { e.start_get(0, 0, &mut b)?; Ok(b[0]) })?;";
    ARequestOwnsItsBuffer:
        "w.lock_all(Bound, |e| { let b = vec![0]; e.rget(0, 0, b)?; Ok(()) })?;",
        "w.lock_all(Bound, |e| { let b = vec![0]; e.rget(0, 0, b)?; Ok(b[0]) })?;";
    ARequestStaysInItsEpoch:
        "w.lock_all(Bound, |e| { let r = e.rget(0, 0, vec![0])?; w.lock_all(Bound, |f| e.wait(r)) })?;",
        "w.lock_all(Bound, |e| { let r = e.rget(0, 0, vec![0])?; w.lock_all(Bound, |f| f.wait(r)) })?;";
    AnEpochStaysInItsScope:
        "w.lock_all(Bound, |e| Ok(drop(e.share())))?;",
        "w.lock_all(Bound, |e| Ok(e.share()))?;";
    EpochsAreNotSwapped:
        "w.lock_all(Bound, |e| w.lock_all(Bound, |f| Ok(drop((&e, f)))))?;",
        "w.lock_all(Bound, |e| w.lock_all(Bound, |f| Ok(std::mem::swap(e, f))))?;";
    ThreadsLeaveBeforeTheScopeEnds:
        "w.lock_all(Bound, |e| { let s = e.share(); std::thread::scope(|t| { t.spawn(move || drop(s)); }); Ok(()) })?;",
        "w.lock_all(Bound, |e| { let s = e.share(); std::thread::spawn(move || drop(s)); Ok(()) })?;";
    TheContextIsTheEpochs:
        "w.lock_all(&mut *ctx, |e| e.with_context(|ctx| ctx.progress()))?;",
        "w.lock_all(&mut *ctx, |e| Ok(ctx.progress()?))?;";
    NoFreeDuringAnEpoch:
        "w.lock_all(Bound, |_| Ok(()))?; w.free(Bound)?;",
        "w.lock_all(Bound, |_| w.free(Bound))?;";
}
