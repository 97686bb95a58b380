//! A real pseudo-terminal, and an emulator that says what a person would see on it.

use std::{
    fs::File,
    io::{Read, Write},
    os::unix::process::CommandExt,
    process::Command,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use rustix::{
    fs::{Mode, OFlags},
    io::{FdFlags, fcntl_setfd},
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
};

use super::until;

pub struct Terminal {
    keyboard: File,
    columns: usize,
    written: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Terminal {
    /// Makes a new terminal the controlling terminal and all three streams of `command`.
    #[allow(unsafe_code)]
    pub fn attach(command: &mut Command, columns: usize) -> Self {
        let master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        fcntl_setfd(&master, FdFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(ptsname(&master, []).unwrap(), flags, Mode::empty()).unwrap();
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        // SAFETY: between fork and exec this makes two system calls, and does not allocate.
        unsafe {
            command.env("TERM", "xterm").pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stderr())?)
            });
        }
        let (keyboard, written) = (master.try_clone().unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let record = written.clone();
        let reader = thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(size @ 1..) = (&master).read(&mut piece) {
                record.lock().unwrap().extend(&piece[..size]);
            }
        });
        Self { keyboard, columns, written, reader }
    }

    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    /// All that was written to it, control sequences included.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.written.lock().unwrap()).into_owned()
    }

    /// The visible text, with wrapped rows joined.
    pub fn screen(&self) -> String {
        let mut emulator = avt::Terminal::with_scrollback(self.columns, 24, None).unwrap();
        emulator.feed(self.raw());
        emulator.primary_screen().text().join("\n").trim_end().into()
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        until(|| self.screen().contains(text), || format!("no {text:?} on:\n{}", self.screen()));
    }

    /// The screen, once every process has let go of the terminal.
    pub fn last_screen(&self) -> String {
        until(|| self.reader.is_finished(), || format!("still open:\n{}", self.screen()));
        self.screen()
    }
}
