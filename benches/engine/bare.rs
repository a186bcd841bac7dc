//! UCT with nothing on top: one worker, one interface, one endpoint. It lasts as long as the process.

use std::ffi::{CStr, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ferry_uct_sys::*;

/// Gives the other rank our bytes, and returns its.
pub type Swap<'a> = &'a mut dyn FnMut(&[u8]) -> Vec<u8>;

pub struct Bare {
    component: uct_component_h,
    domain: uct_md_h,
    worker: uct_worker_h,
    endpoint: uct_ep_h,
    last_received: &'static AtomicU64,
}

/// A word of the other rank.
pub struct Word {
    address: u64,
    key: uct_rkey_t,
    /// The one that we have given in return.
    pub ours: &'static AtomicU64,
}

#[track_caller]
fn ok(status: ucs_status_t) {
    assert_eq!(status, UCS_OK, "a call into UCT failed");
}

unsafe extern "C" fn receive(last: *mut c_void, data: *mut c_void, _: usize, _: c_uint) -> i8 {
    // SAFETY: `last` was leaked, and every message has 8 bytes.
    unsafe { (*last.cast::<AtomicU64>()).store(data.cast::<u64>().read_unaligned(), Relaxed) };
    UCS_OK
}

fn component_named(name: &CStr) -> uct_component_h {
    let (mut list, mut count) = (null_mut(), 0);
    // SAFETY: UCT hands out `count` static handles, and terminates their names.
    unsafe {
        ok(uct_query_components(&mut list, &mut count));
        let is_it = |&component: &uct_component_h| {
            let field_mask = UCT_COMPONENT_ATTR_FIELD_NAME.into();
            let mut attr = uct_component_attr_t { field_mask, ..Default::default() };
            ok(uct_component_query(component, &mut attr));
            CStr::from_ptr(attr.name.as_ptr()) == name
        };
        let all = std::slice::from_raw_parts(list, count as usize);
        all.iter().copied().find(is_it).expect("UCX has the component")
    }
}

impl Bare {
    /// For a transport that has its component's and its domain's name.
    pub fn connect(transport: &CStr, device: &CStr, swap: Swap<'_>) -> Self {
        let (component, name) = (component_named(transport), transport.as_ptr());
        let last_received: &AtomicU64 = Box::leak(Box::default());
        let (mut domain, mut events, mut worker) = (null_mut(), null_mut(), null_mut());
        let (mut domain_config, mut config) = (null_mut(), null_mut());
        let (mut interface, mut endpoint) = (null_mut(), null_mut());
        let mut params = uct_iface_params_t {
            field_mask: (UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE).into(),
            open_mode: UCT_IFACE_OPEN_MODE_DEVICE.into(),
            ..Default::default()
        };
        (params.mode.device.tl_name, params.mode.device.dev_name) = (name, device.as_ptr());
        let mut addresses = [[0u8; 256]; 2];
        // SAFETY: each handle is used after the call that makes it, and no address is that long.
        unsafe {
            ok(uct_md_config_read(component, null(), null(), &mut domain_config));
            ok(uct_md_open(component, name, domain_config, &mut domain));
            ok(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &mut events));
            ok(uct_worker_create(events, UCS_THREAD_MODE_SINGLE, &mut worker));
            ok(uct_md_iface_config_read(domain, name, null(), null(), &mut config));
            ok(uct_iface_open(domain, worker, &params, config, &mut interface));
            ok(uct_iface_set_am_handler(
                interface,
                0,
                Some(receive),
                last_received.as_ptr().cast(),
                0,
            ));
            uct_iface_progress_enable(interface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
            ok(uct_iface_get_device_address(interface, addresses[0].as_mut_ptr().cast()));
            ok(uct_iface_get_address(interface, addresses[1].as_mut_ptr().cast()));
            let [device, peer] = addresses.map(|address| swap(&address));
            let fields = UCT_EP_PARAM_FIELD_IFACE
                | UCT_EP_PARAM_FIELD_DEV_ADDR
                | UCT_EP_PARAM_FIELD_IFACE_ADDR;
            let params = uct_ep_params_t {
                field_mask: fields.into(),
                iface: interface,
                dev_addr: device.as_ptr().cast(),
                iface_addr: peer.as_ptr().cast(),
                ..Default::default()
            };
            ok(uct_ep_create(&params, &mut endpoint));
        }
        Self { component, domain, worker, endpoint, last_received }
    }

    #[inline]
    pub fn send(&mut self, value: u64) {
        loop {
            // SAFETY: the endpoint is live, and the header is the whole message.
            match unsafe { uct_ep_am_short(self.endpoint, 0, value, null(), 0) } {
                UCS_ERR_NO_RESOURCE => self.progress(),
                status => return ok(status),
            }
        }
    }

    #[inline]
    pub fn wait_for(&mut self, value: u64) {
        while self.last_received.load(Relaxed) != value {
            self.progress();
        }
    }

    #[inline]
    fn progress(&mut self) {
        // SAFETY: the worker is live.
        unsafe { ferry_uct_worker_progress(self.worker) };
    }

    pub fn swap_words(&mut self, swap: Swap<'_>) -> Word {
        let fields = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS | UCT_MEM_ALLOC_PARAM_FIELD_MDS;
        let mut params = uct_mem_alloc_params_t {
            field_mask: fields.into(),
            flags: UCT_MD_MEM_ACCESS_ALL,
            ..Default::default()
        };
        (params.mds.mds, params.mds.count) = (&self.domain, 1);
        let (mut memory, mut bundle, mut key) =
            (Default::default(), Default::default(), [0u8; 256]);
        // SAFETY: no key is that long, and the memory is never freed.
        unsafe {
            ok(uct_mem_alloc(4096, &UCT_ALLOC_METHOD_MD, 1, &params, &mut memory));
            ok(uct_md_mkey_pack(self.domain, memory.memh, key.as_mut_ptr().cast()));
            ok(uct_rkey_unpack(self.component, swap(&key).as_ptr().cast(), &mut bundle));
            let address = swap(&(memory.address as u64).to_ne_bytes()).try_into().unwrap();
            let ours = AtomicU64::from_ptr(memory.address.cast());
            Word { address: u64::from_ne_bytes(address), key: bundle.rkey, ours }
        }
    }

    #[inline]
    pub fn put(&mut self, to: &Word, bytes: &[u8; 8]) {
        // SAFETY: the word is mapped.
        ok(unsafe {
            uct_ep_put_short(self.endpoint, bytes.as_ptr().cast(), 8, to.address, to.key)
        });
    }
}
