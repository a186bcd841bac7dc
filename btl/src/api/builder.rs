//! A message with more to it than a header and a payload.

use crate::base::bytes::{Buffer, Loan, Span};
use crate::context::dispatch;
use crate::device;
use crate::endpoint::messages::outgoing::{self, Envelope, Lease, Outgoing};
use crate::endpoint::{Listeners, Payload, way};
use crate::proto::completions::Hold;
use crate::{Completion, Context, Error, Pending, Port, Priority, RemoteAddress, Result, Tag};

/// How far a message has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The payload's memory is free again.
    Local,
    /// Every receiver's handler has run, or its `recv` has returned the message.
    Remote,
}

enum Receivers<'a> {
    One(Port),
    Many(&'a [Port]),
}

impl Receivers<'_> {
    fn ports(&self) -> &[Port] {
        match self {
            Self::One(port) => std::slice::from_ref(port),
            Self::Many(ports) => ports,
        }
    }
}

/// A message in the making. The method that gives the payload sends it; dropping it cancels it.
///
/// Outside a handler, sending first waits while the way is [congested](Self::is_congested).
///
/// If the message has listeners, an error means that its arguments were refused and that no
/// listener is told. Otherwise each is told exactly once, of success or of failure.
#[must_use = "nothing is sent until it is given a payload"]
pub struct MessageBuilder<'a> {
    context: &'a mut Context,
    to: Receivers<'a>,
    envelope: Envelope<'a>,
    local: Option<Hold>,
    remote: Option<Hold>,
    waits_for_room: bool,
}

impl Context {
    /// Begins a message.
    #[inline]
    pub fn message(&mut self, to: impl Into<Port>, tag: Tag) -> MessageBuilder<'_> {
        MessageBuilder::new(self, Receivers::One(to.into()), tag)
    }

    /// Lends `len` zeroed bytes, aligned to 64.
    pub fn buffer(&mut self, len: usize) -> Result<SendBuffer> {
        let core = &mut *self.core;
        let loan = core.info.loans.lend(&mut core.endpoints.io.res.buffers);
        let mut bytes = core.res().buffers.for_payload(len)?;
        bytes.push_zeros(len);
        Ok(SendBuffer { bytes, loan })
    }

    /// Begins a message to each of `to`, from one copy of the payload. A stage is reached when it
    /// is for all of them, and one that fails does not keep the message from the others.
    pub fn multicast<'a>(&'a mut self, to: &'a [Port], tag: Tag) -> MessageBuilder<'a> {
        MessageBuilder::new(self, Receivers::Many(to), tag)
    }
}

impl<'a> MessageBuilder<'a> {
    #[inline]
    fn new(context: &'a mut Context, to: Receivers<'a>, tag: Tag) -> Self {
        let envelope = Envelope::new(tag, &[]);
        Self { context, to, envelope, local: None, remote: None, waits_for_room: true }
    }

    /// With this header.
    #[inline]
    pub fn header(mut self, header: &'a [u8]) -> Self {
        self.envelope.header = header;
        self
    }

    /// With this priority. Without one it is normal, or bulk from `bulk_threshold` bytes on.
    #[inline]
    pub fn priority(mut self, priority: Priority) -> Self {
        self.envelope.priority = Some(priority);
        self
    }

    /// Says that more will follow, so that small messages travel together. It leaves when its batch
    /// is full, with the next message to that receiver which does not say so, or at the next
    /// progress or [`Context::send_batches`].
    #[inline]
    pub fn more(mut self) -> Self {
        self.envelope.more = true;
        self
    }

    /// The payload lands at `address`, in a region of the receiver, before the handler runs.
    pub fn to_address(mut self, address: RemoteAddress) -> Self {
        self.envelope.address = Some(address);
        self
    }

    /// Only the header travels. The receiver [finds](crate::Message::left_payload) the payload as a
    /// region, and gets what it wants of that, when and where it likes. Both stages are reached when it
    /// lets go of the message. The payload takes no credit and has no checksum.
    pub fn leave_payload(mut self) -> Self {
        self.envelope.leaves_payload = true;
        self
    }

    /// `counter` counts the message until it reaches `stage`.
    pub fn count(mut self, stage: Stage, counter: &Completion) -> Self {
        self.listeners(stage).counters.push(counter.ticket());
        self
    }

    /// Runs `callback` at `stage`, in this context's progress and with the rights of a handler.
    /// A message may have several, which run in the order given, the local ones first.
    pub fn then(
        mut self,
        stage: Stage,
        callback: impl FnOnce(&mut Context, Result<()>) + Send + 'static,
    ) -> Self {
        self.listeners(stage).callbacks.push(dispatch::callback(callback));
        self
    }

    fn listeners(&mut self, stage: Stage) -> &mut Listeners {
        let res = self.context.core.res();
        let hold = if stage == Stage::Local { &mut self.local } else { &mut self.remote };
        let hold = hold.get_or_insert_with(|| {
            res.counters.begun.add(1);
            res.completions.open()
        });
        let listeners = res.completions.listeners(hold);
        listeners.is_counted = true;
        listeners
    }

    /// Whether sending it would first wait for room: `send_queue` bytes of its priority wait for a
    /// receiver, `max_outstanding` messages wait for its receipts, or it has asked for a pause.
    pub fn is_congested(&self) -> bool {
        outgoing::is_congested(
            &self.context.core.endpoints,
            self.to.ports(),
            self.envelope.priority.unwrap_or_default(),
        )
    }

    /// The longest payload that is worth sending as this one message, for callers that split their
    /// data: a frame if it is copied anyway, and half the window if it goes from where it lies by
    /// RDMA. With `mind_congestion` it is no more than could leave now, which may be 0.
    pub fn recommended_payload(
        &mut self,
        kind: PayloadKind,
        mind_congestion: bool,
    ) -> Result<usize> {
        self.envelope.check()?;
        let mut least = if mind_congestion && self.is_congested() { 0 } else { usize::MAX };
        let endpoints = &mut self.context.core.endpoints;
        for &port in self.to.ports() {
            let (id, window) = (endpoints.to(port)?, endpoints.io.res.window);
            endpoints[id].link.check()?;
            let is_direct =
                self.envelope.address.is_some() || way::shortest_offer(endpoints, id) <= window / 2;
            least = least.min(match kind {
                PayloadKind::InPlace if is_direct => window / 2,
                _ => way::payload_of_a_frame(endpoints, id, &self.envelope),
            });
            if mind_congestion {
                let (queue, class) = (
                    &endpoints[id].link.queue,
                    self.envelope.priority.unwrap_or_default() as usize,
                );
                least = least
                    .min(queue.credit.left(class, window).saturating_sub(queue.waiting(class)));
            }
        }
        Ok(least)
    }

    /// Sends it as [`Context::send`] does. With [`Self::more`], it never waits for the transport.
    #[inline]
    pub fn send(mut self, payload: &[u8]) -> Result<()> {
        // SAFETY: the payload outlives the call.
        unsafe { self.finish(Span::of(payload), Lease::Blocking) }
    }

    /// As [`Self::send`], for a payload that may be a GPU's.
    ///
    /// # Safety
    /// `len` bytes from `payload` are readable, and are not changed meanwhile.
    #[inline]
    pub unsafe fn send_from(mut self, payload: *const u8, len: usize) -> Result<()> {
        let span = if len == 0 { Span::EMPTY } else { Span { ptr: payload, len } };
        // SAFETY: the caller's promise.
        unsafe { self.finish(span, Lease::Blocking) }
    }

    /// Sends the payload from where it lies, and drops it at the local stage, on any thread.
    pub fn send_owned(mut self, payload: impl AsRef<[u8]> + Send + 'static) -> Result<()> {
        // Moving a box would invalidate the span.
        let owner = vec![payload];
        let span = Span::of(owner[0].as_ref());
        // SAFETY: the owner keeps the bytes, and nobody else can reach it.
        unsafe { self.finish(span, Lease::Local(Payload::Owned(Box::new(owner)))) }
    }

    /// As [`Self::send_owned`], but it does not wait for room. It ends at the remote
    /// stage, and carries every error.
    pub fn send_async(mut self, payload: impl AsRef<[u8]> + Send + 'static) -> Pending<()> {
        self.waits_for_room = false;
        Pending::start((), |(), done| self.count(Stage::Remote, done).send_owned(payload))
    }

    /// Sends the payload from where it lies, without waiting for the transport. It may be a GPU's.
    ///
    /// # Safety
    /// `len` bytes from `payload` stay readable and unchanged until the local stage.
    #[inline]
    pub unsafe fn start(mut self, payload: *const u8, len: usize) -> Result<()> {
        let span = if len == 0 { Span::EMPTY } else { Span { ptr: payload, len } };
        // SAFETY: the caller's promise.
        unsafe { self.finish(span, Lease::Local(Payload::Borrowed)) }
    }

    /// Sends the first `len` bytes of a [buffer](Context::buffer).
    pub fn commit(self, mut buffer: SendBuffer, len: usize) -> Result<()> {
        if len > buffer.len() {
            return Err(Error::Invalid(format!(
                "{len} bytes cannot be committed from a buffer of {}",
                buffer.len()
            )));
        }
        buffer.bytes.truncate(len);
        self.send_buffer(std::mem::take(&mut buffer.bytes))
    }

    /// Sends a copy of the pieces, joined.
    pub fn gather<'p>(
        self,
        pieces: impl IntoIterator<Item = &'p [u8], IntoIter: Clone>,
    ) -> Result<()> {
        let pieces = pieces
            .into_iter()
            .map(|it| (it.as_ptr(), Lines { len: it.len(), stride: 0, count: 1 }));
        // SAFETY: slices are readable.
        unsafe { self.gather_from(pieces) }
    }

    /// Sends a copy of the lines of each piece, joined. Each is given with its first byte, and may be
    /// a GPU's.
    ///
    /// # Safety
    /// The lines are readable.
    pub unsafe fn gather_from(
        self,
        pieces: impl IntoIterator<Item = (*const u8, Lines), IntoIter: Clone>,
    ) -> Result<()> {
        let (pieces, size) =
            (pieces.into_iter(), |lines: Lines| lines.len.saturating_mul(lines.count));
        let len = pieces.clone().fold(0usize, |len, piece| len.saturating_add(size(piece.1)));
        let mut joined = self.context.core.res().buffers.for_payload(len)?;
        for (first, lines @ Lines { len, stride, count }) in pieces {
            // SAFETY: the caller's promise, and the buffer is dropped unless it is filled.
            unsafe {
                match (joined.extend(size(lines)), count) {
                    (to, 1) => device::copy(first, to, len)?,
                    (to, _) => device::copy_lines(
                        (first, stride as isize),
                        (to, len as isize),
                        len,
                        count,
                    )?,
                }
            }
        }
        self.send_buffer(joined)
    }

    /// Sends a copy of the lines, joined. The first starts `memory`.
    pub fn lines(self, memory: &[u8], lines: Lines) -> Result<()> {
        if lines.extent().is_none_or(|extent| extent > memory.len()) {
            let size = memory.len();
            return Err(Error::Invalid(format!("{lines:?} do not fit in {size} bytes")));
        }
        // SAFETY: the lines lie in the slice.
        unsafe { self.gather_from([(memory.as_ptr(), lines)]) }
    }

    fn send_buffer(mut self, buffer: Buffer) -> Result<()> {
        // SAFETY: the buffer keeps its bytes where they are.
        unsafe { self.finish(Span::of(buffer.bytes()), Lease::Local(Payload::Buffer(buffer))) }
    }

    /// # Safety
    /// The payload is readable, and is not written, for as long as the lease says.
    #[inline(always)]
    unsafe fn finish(&mut self, payload: Span, lease: Lease) -> Result<()> {
        let (envelope, waits_for_room) = (self.envelope, self.waits_for_room);
        let (local, remote) = (self.local.take(), self.remote.take());
        // SAFETY: the caller's promise.
        unsafe {
            if let (Receivers::One(to), None, None, None) =
                (&self.to, &local, &remote, &envelope.address)
                && matches!(lease, Lease::Blocking | Lease::Local(Payload::Borrowed))
                && !envelope.leaves_payload
                && !device::holds(payload)
                && let bytes = std::slice::from_raw_parts(payload.ptr, payload.len)
                && outgoing::try_send(&mut self.context.core.endpoints, *to, &envelope, bytes)
            {
                return Ok(());
            }
            let mut message = Outgoing::new(envelope, payload, lease);
            (message.local, message.remote) = (local, remote);
            self.context.submit(self.to.ports(), message, waits_for_room)
        }
    }
}

impl Drop for MessageBuilder<'_> {
    #[inline]
    fn drop(&mut self) {
        for stage in self.local.take().into_iter().chain(self.remote.take()) {
            cancel(self.context, stage);
        }
    }
}

/// Ends a stage of a message that was never sent. Its callbacks are dropped without running.
pub(super) fn cancel(context: &mut Context, stage: Hold) {
    let res = context.core.res();
    res.completions.listeners(&stage).callbacks.clear();
    res.completions.finish(stage, Ok(()));
    res.settle();
}

impl std::fmt::Debug for MessageBuilder<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "MessageBuilder(tag {} to {:?})", self.envelope.tag, self.to.ports())
    }
}

/// Where the bytes of a payload come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PayloadKind {
    /// They lie in one piece, and stay there until they are sent.
    InPlace,
    /// They are copied together first: a buffer, pieces or lines.
    Packed,
}

/// A buffer of the engine, to write a payload into on any thread.
/// [Commit](crate::MessageBuilder::commit) it, or drop it to cancel.
pub struct SendBuffer {
    bytes: Buffer,
    loan: Loan,
}

impl std::ops::Deref for SendBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.bytes()
    }
}

impl std::ops::DerefMut for SendBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes.bytes_mut()
    }
}

impl Drop for SendBuffer {
    fn drop(&mut self) {
        self.loan.give_back(std::mem::take(&mut self.bytes));
    }
}

impl std::fmt::Debug for SendBuffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "SendBuffer({} bytes)", self.len())
    }
}

/// Equally long lines at equal distances, such as the rows of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lines {
    /// The bytes in a line.
    pub len: usize,
    /// The bytes from the start of one line to the start of the next.
    pub stride: usize,
    /// How many there are.
    pub count: usize,
}

impl Lines {
    /// The bytes from the start of the first line to the end of the last; `None` on overflow.
    pub fn extent(&self) -> Option<usize> {
        match self.count.checked_sub(1).filter(|_| self.len > 0) {
            Some(last) => last.checked_mul(self.stride)?.checked_add(self.len),
            None => Some(0),
        }
    }
}
