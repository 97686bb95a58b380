//! A transport of the user's own may panic. That is a close, and never a hang.

use turnwire::{
    Client, CloseReason, Error, Transport,
    transport::{Batch, Carrier, Frame, FrameReader, FrameWriter, Packet, Sequenced, async_trait},
};

use crate::support::on_virtual_time;

struct Panics;

#[async_trait]
impl FrameReader for Panics {
    async fn read(&mut self, _: &mut Vec<Frame>) -> Result<(), CloseReason> {
        panic!("on purpose")
    }

    fn limit_frames(&mut self, _: usize) {}
}

#[async_trait]
impl FrameWriter for Panics {
    async fn write(&mut self, _: &Batch) -> Result<(), CloseReason> {
        panic!("on purpose")
    }

    async fn close(&mut self) {}
}

#[async_trait]
impl Carrier for Panics {
    async fn send(&self, _: Vec<Packet>) -> Result<(), CloseReason> {
        Ok(())
    }

    async fn receive(&self, _: &mut Vec<Packet>) -> Result<(), CloseReason> {
        panic!("on purpose")
    }
}

#[test]
fn a_panic_in_a_reader_a_writer_or_a_carrier_fails_the_open_calls() {
    on_virtual_time(async {
        let (sound, _silent_peer) = Transport::pair();
        for transport in [
            Transport { reader: Box::new(Panics), writer: sound.writer },
            Transport { reader: sound.reader, writer: Box::new(Panics) },
            Sequenced::new(Panics).start(),
        ] {
            let failed = CloseReason::Failed("the transport panicked".into());
            assert_eq!(Client::connect(transport).await.unwrap_err(), Error::Closed(failed));
        }
    });
}
