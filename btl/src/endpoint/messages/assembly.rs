//! One message on its way in: where its bytes go, and whether they are right.

use super::landing::{Announcement, LARGE};
use super::message::Elsewhere;
use crate::base::bytes::{BufferPool, Span};
use crate::base::error::contain;
use crate::base::{Result, report};
use crate::device::{self, Upload};
use crate::endpoint::{Message, Process, Remote};
use crate::lane::Read;
use crate::wire::{Delivery, Malformed, Preamble, RemoteAddress, RemoteKey};

const SUMMED_AT_ONCE: usize = 256 << 10;

pub(super) struct Assembly {
    /// Set while frames are copied into a GPU. It is before the message, and so dropped first.
    pub(super) upload: Option<Box<Upload>>,
    /// Set until an offered payload has been read.
    pub(super) offer: Option<RemoteKey>,
    pub(super) message: Message,
    pub(super) preamble: Preamble,
    /// Bytes of the payload that are still to come in frames.
    pub(super) missing: usize,
    /// Of the header and what has come so far.
    checksum: u32,
    /// Why the handler will not run. Further bytes are dropped.
    pub(super) failure: Option<Delivery>,
}

impl Assembly {
    pub(crate) fn new(message: Message, preamble: Preamble) -> Self {
        let in_frames = !preamble.has(Preamble::OFFERED | Preamble::PUT);
        let checked = preamble.has(Preamble::CHECKED);
        Self {
            checksum: if checked { crc32c::crc32c(message.header()) } else { 0 },
            missing: if in_frames { preamble.len as usize } else { 0 },
            message,
            preamble,
            upload: None,
            offer: None,
            failure: None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.preamble.len as usize
    }

    pub(super) fn is_over(&self) -> bool {
        self.missing == 0 && !self.needs_pull()
    }

    /// Whether all its frames have come, and its payload is still not there.
    pub(super) fn needs_pull(&self) -> bool {
        self.offer.is_some() || self.missing == 0 && self.upload.is_some()
    }

    /// True once the copies into a GPU have ended.
    pub(super) fn poll_upload(&mut self) -> bool {
        if let Some(failure) = self.upload.as_mut().map(|upload| upload.poll()) {
            self.note(failure.map_or(Ok(()), |it| Err(it.1)));
            self.upload.take_if(|upload| upload.is_idle());
        }
        self.upload.is_none()
    }

    /// Takes the outcome of a copy that may have been a GPU's.
    pub(super) fn note(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            report::error(format_args!("a payload cannot land: {error}"));
            self.fail(Delivery::DEVICE_FAILED);
        }
    }

    fn lands_on_device(&mut self) {
        self.upload = (self.missing > 0).then(Box::default);
    }

    pub(crate) fn fail(&mut self, delivery: Delivery) {
        self.failure.get_or_insert(delivery);
        self.upload.iter_mut().for_each(|upload| _ = upload.discard());
    }

    pub(super) fn land_at(&mut self, address: RemoteAddress, process: &Process) {
        self.message.elsewhere = Some(Box::new(Elsewhere::Region(address, self.len())));
        self.in_region(address, process, |_| {});
        if address.key().is_device() {
            self.lands_on_device();
        }
    }

    pub(super) fn leave_with_sender(&mut self, offer: RemoteKey, process: &Process) {
        match Remote::open_any(process, offer) {
            Ok(mut payload) => {
                // A load takes no pin, and the sender may take the memory back at any time.
                payload.mapping.address = std::ptr::null_mut();
                self.message.elsewhere = Some(Box::new(Elsewhere::Sender(payload)));
            }
            Err(_) => self.fail(Delivery::UNREADABLE),
        }
    }

    /// Lets the tag's placer, if there is one, choose.
    pub(super) fn ask_for_landing(&mut self, process: &Process) {
        let (message, len) = (&self.message, self.len());
        let Some(placer) = (len >= LARGE).then(|| process.placers.get(message.tag)).flatten()
        else {
            return;
        };
        let announcement = Announcement {
            source: message.source,
            tag: message.tag,
            header: message.header(),
            len,
        };
        match contain(|| placer(&announcement)) {
            Ok(None) => {}
            Ok(Some(mut landing)) if landing.len >= len && !landing.start.is_null() => {
                let allocation = device::find(landing.start);
                (landing.len, landing.is_readable) =
                    (len, allocation.as_ref().is_none_or(|it| it.is_managed));
                allocation.inspect(|_| self.lands_on_device());
                self.message.elsewhere = Some(Box::new(Elsewhere::Landing(landing)));
            }
            Ok(Some(_)) => self.fail(Delivery::NO_ROOM),
            Err(_) => self.fail(Delivery::PANICKED),
        }
    }

    /// Makes room for the payload behind the header.
    pub(super) fn reserve(&mut self, buffers: &mut BufferPool) {
        let header = self.message.header();
        let Some(mut buffer) = buffers.take_for(self.len().saturating_add(header.len())) else {
            return self.fail(Delivery::NO_ROOM);
        };
        buffer.clear_aligning(header.len());
        buffer.push(header);
        buffers.give(std::mem::replace(&mut self.message.bytes, buffer));
    }

    /// Gives `access` the payload's first byte, while the region cannot go.
    pub(super) fn in_region(
        &mut self,
        address: RemoteAddress,
        process: &Process,
        access: impl FnOnce(*mut u8),
    ) {
        let (key, regions) = (address.key(), process.regions.read());
        let region = regions
            .get(key.slot(), key.generation)
            .filter(|_| !key.is_offer() && key.engine == process.id);
        let region = region.filter(|it| it.is_device() == key.is_device() && !it.is_read_only());
        match region.and_then(|region| region.locate_any(address.offset(), self.len())) {
            Some(start) => access(start),
            None => self.fail(Delivery::STALE),
        }
    }

    /// Takes the payload's next bytes.
    pub(super) fn add(&mut self, bytes: &[u8], process: &Process) -> Result<(), Malformed> {
        let offset = self.len() - self.missing;
        self.missing = self.missing.checked_sub(bytes.len()).ok_or(Malformed)?;
        if self.failure.is_some() || bytes.is_empty() {
            return Ok(());
        }
        self.check(bytes);
        if self.upload.is_some() {
            let fill = &mut |to| {
                // SAFETY: there is room for these bytes.
                unsafe { Span::of(bytes).copy_to(to) };
                bytes.len()
            };
            self.upload(offset, bytes.len(), process, fill);
            return Ok(());
        }
        // SAFETY: the place has room for the whole payload, and these bytes lie within that.
        let write = |to: *mut u8| unsafe {
            crate::base::racing::copy(bytes.as_ptr(), to.add(offset), bytes.len())
        };
        match self.message.elsewhere.as_deref() {
            None => self.message.bytes.push(bytes),
            Some(Elsewhere::Landing(landing)) => write(landing.start),
            Some(&Elsewhere::Region(address, _)) => self.in_region(address, process, write),
            Some(Elsewhere::Sender(_)) => {}
        }
        Ok(())
    }

    /// Has up to `most` of the payload's next bytes read to where they belong. It reads none if
    /// they must be looked at, or dropped.
    pub(super) fn read_in_place(&mut self, most: usize, process: &Process, read: Read<'_>) {
        if self.failure.is_some() || self.preamble.has(Preamble::CHECKED) || most > self.missing {
            return;
        }
        let (offset, mut len) = (self.len() - self.missing, 0);
        match self.message.elsewhere.as_deref() {
            _ if self.upload.is_some() => len = self.upload(offset, most, process, read),
            None => {
                let before = self.message.bytes.len();
                // SAFETY: what is not written is cut off again.
                len = read(unsafe { self.message.bytes.extend(most) });
                self.message.bytes.truncate(before + len);
            }
            Some(Elsewhere::Landing(landing)) => len = read(landing.start.wrapping_add(offset)),
            Some(&Elsewhere::Region(address, _)) => {
                self.in_region(address, process, |start| len = read(start.wrapping_add(offset)))
            }
            Some(Elsewhere::Sender(_)) => {}
        }
        self.missing -= len;
    }

    /// Has `fill` write up to `most` bytes that belong at `offset` of a payload on a GPU, and returns
    /// how many it has.
    #[cold]
    fn upload(&mut self, offset: usize, most: usize, process: &Process, fill: Read<'_>) -> usize {
        let (Some(mut upload), total, mut filled) = (self.upload.take(), self.len(), Ok(0)) else {
            return 0;
        };
        // SAFETY: the place has room for the whole payload. The message keeps a landing, and dropping
        // a region waits for the copies that have started.
        let mut write = |start: *mut u8| unsafe {
            filled = upload.fill(start.wrapping_add(offset), most, &mut *fill);
            if filled.as_ref().is_ok_and(|len| offset + len == total) {
                upload.start();
            }
        };
        match self.message.elsewhere.as_deref() {
            Some(Elsewhere::Landing(landing)) => write(landing.start),
            Some(&Elsewhere::Region(address, _)) => self.in_region(address, process, write),
            _ => {}
        }
        if self.failure.is_some() {
            upload.discard();
        }
        self.upload = Some(upload);
        self.note(filled.clone().map(drop));
        filled.unwrap_or(0)
    }

    fn check(&mut self, bytes: &[u8]) {
        if self.preamble.has(Preamble::CHECKED) {
            self.checksum = crc32c::crc32c_append(self.checksum, bytes);
        }
    }

    /// Compares checksums, once the payload is there.
    pub(super) fn verify(&mut self, process: &Process) {
        if !self.preamble.has(Preamble::CHECKED) || self.failure.is_some() {
            return;
        }
        let (mut sum, len, mut copied) = (self.checksum, self.len(), Ok(()));
        // A peer may write a region, and a landing may be a GPU's, so no slice is made of either.
        let mut add = |start: *mut u8| {
            let mut piece = vec![0; len.min(SUMMED_AT_ONCE)];
            copied = (0..len).step_by(SUMMED_AT_ONCE).try_for_each(|offset| {
                let piece = &mut piece[..(len - offset).min(SUMMED_AT_ONCE)];
                // SAFETY: the place holds the whole payload.
                unsafe {
                    device::copy(start.wrapping_add(offset), piece.as_mut_ptr(), piece.len())?
                };
                sum = crc32c::crc32c_append(sum, piece);
                Ok(())
            });
        };
        match self.message.elsewhere.as_deref() {
            _ if !self.preamble.has(Preamble::OFFERED | Preamble::PUT) => {}
            None => sum = crc32c::crc32c_append(sum, self.message.payload()),
            Some(Elsewhere::Landing(landing)) => add(landing.start),
            Some(&Elsewhere::Region(address, _)) => self.in_region(address, process, add),
            Some(Elsewhere::Sender(_)) => {}
        }
        self.note(copied);
        if sum != self.preamble.checksum {
            self.fail(Delivery::CORRUPT);
        }
    }
}
