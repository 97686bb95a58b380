//! What turnwire's other crates need and its users do not. Any release may change it.

pub use crate::{
    acp::{Adjustment, Answerable},
    decision::{Subject, Telemetry},
    delivery::Stamper,
    rpc::RequestTable,
};
