//! What turnwire's other crates need and its users do not. Any release may change it.

pub use crate::{
    acp::{
        Adjustment, Answerable, Restoration, WorkSign, WorkWatch, is_mode_confirmation,
        missing_file_error,
    },
    decision::{Subject, Telemetry},
    delivery::Stamper,
    rpc::RequestTable,
};
