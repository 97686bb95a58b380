//! Order over a carrier that has none: numbering, flow control and reassembly.

mod envelope;
mod reassembly;
mod window;

pub use envelope::{Envelope, Packet};
pub use reassembly::{Reassembly, ReassemblyLimits, ReassemblyOverflow, Released};
pub use window::SendWindow;
