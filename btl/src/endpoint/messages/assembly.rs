//! One message on its way in: where its bytes go, and whether they are right.

use super::landing::{Announcement, LARGE};
use super::message::Elsewhere;
use crate::base::bytes::{BufferPool, Span};
use crate::base::error::contain;
use crate::endpoint::{Message, Process};
use crate::lane::Read;
use crate::memory::DeviceRegion;
use crate::wire::{Delivery, Malformed, Preamble, RemoteAddress, RemoteKey};

pub(super) struct Assembly {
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
            offer: None,
            failure: None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.preamble.len as usize
    }

    pub(super) fn is_over(&self) -> bool {
        self.missing == 0 && self.offer.is_none()
    }

    pub(crate) fn fail(&mut self, delivery: Delivery) {
        self.failure.get_or_insert(delivery);
    }

    pub(super) fn land_at(&mut self, address: RemoteAddress, process: &Process) {
        self.message.elsewhere = Some(Box::new(Elsewhere::Region(address, self.len())));
        let key = address.key();
        if !key.is_device() {
            self.in_region(address, process, |_| {});
        } else if DeviceRegion::named(process.id, key.slot, key.generation).is_none() {
            self.fail(Delivery::STALE);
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
            Ok(Some(landing)) if DeviceRegion::is_under(Span { ptr: landing.start, len }) => {
                self.fail(Delivery::lands_in(DeviceRegion::kind_of(Span {
                    ptr: landing.start,
                    len,
                })));
            }
            Ok(Some(mut landing)) if landing.len >= len && !landing.start.is_null() => {
                landing.len = len;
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
            .get(key.slot, key.generation)
            .filter(|_| !key.is_offer() && key.engine == process.id);
        match region.and_then(|region| region.locate(address.offset(), self.len())) {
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
        // SAFETY: the place has room for the whole payload, and these bytes lie within that.
        let write = |to: *mut u8| unsafe {
            crate::base::racing::copy(bytes.as_ptr(), to.add(offset), bytes.len())
        };
        match self.message.elsewhere.as_deref() {
            None => self.message.bytes.push(bytes),
            Some(Elsewhere::Landing(landing)) => write(landing.start),
            Some(&Elsewhere::Region(address, _)) => self.in_region(address, process, write),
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
        }
        self.missing -= len;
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
        let mut sum = self.checksum;
        match self.message.address() {
            _ if !self.preamble.has(Preamble::OFFERED | Preamble::PUT) => {}
            None => sum = crc32c::crc32c_append(sum, self.message.payload()),
            // A peer may write the region, so no slice is made of it.
            Some((address, len)) => self.in_region(address, process, |start| {
                let mut piece = [0; 4096];
                for offset in (0..len).step_by(piece.len()) {
                    let piece = &mut piece[..(len - offset).min(4096)];
                    // SAFETY: `in_region` has checked the range.
                    unsafe {
                        crate::base::racing::copy(
                            start.add(offset),
                            piece.as_mut_ptr(),
                            piece.len(),
                        )
                    };
                    sum = crc32c::crc32c_append(sum, piece);
                }
            }),
        }
        if sum != self.preamble.checksum {
            self.fail(Delivery::CORRUPT);
        }
    }
}
