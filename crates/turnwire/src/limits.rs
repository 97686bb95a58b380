use turnwire_proto::{DeliveryLimits, Framer, Json};

/// The bounds of one connection, in either role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The largest inbound frame; a larger one closes the connection. 64 MiB.
    pub max_frame_bytes: usize,
    /// How deeply an inbound value may nest where it is decoded. 128.
    pub max_depth: u16,
    /// How many of the peer's requests may await a response; more are refused. 16,384.
    pub max_open_requests: usize,
    /// Their size in all. 256 MiB.
    pub max_open_request_bytes: usize,
    /// A client's queues of updates.
    pub delivery: DeliveryLimits,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_frame_bytes: Framer::DEFAULT_MAX_FRAME_BYTES,
            max_depth: Json::DEFAULT_MAX_DEPTH,
            max_open_requests: 16_384,
            max_open_request_bytes: 256 << 20,
            delivery: DeliveryLimits::default(),
        }
    }
}
