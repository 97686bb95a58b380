use std::{
    fs,
    os::unix::{
        fs::{PermissionsExt, symlink},
        net::UnixListener,
    },
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;
use tempfile::TempDir;
use turnwire::{Client, RpcError, client::Files, schema::*};

use super::connect_to;
use crate::support::on_threads;

/// Holds `root/file`, and beside the root `secret` and `root-two/secret`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for name in ["root/sub", "root-two"] {
            fs::create_dir_all(folder.at(name)).unwrap();
        }
        for (name, text) in
            [("root/file", "text"), ("secret", "secret"), ("root-two/secret", "secret")]
        {
            fs::write(folder.at(name), text).unwrap();
        }
        folder
    }

    fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(path)
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) {
        symlink(target, self.at(name)).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.at(name)).unwrap()
    }

    fn files(&self) -> Files {
        Files::new(vec![self.at("root")])
    }

    fn read(&self, path: impl Into<PathBuf>) -> Result<String, RpcError> {
        self.window(path, None, None)
    }

    fn window(
        &self,
        path: impl Into<PathBuf>,
        line: Option<u32>,
        limit: Option<u32>,
    ) -> Result<String, RpcError> {
        let request = ReadTextFileRequest::new("s", path).line(line).limit(limit);
        on_threads(self.files().read(request)).map(|response| response.content)
    }

    fn write(&self, path: impl Into<PathBuf>, text: &str) -> Result<(), RpcError> {
        on_threads(self.files().write(WriteTextFileRequest::new("s", path, text))).map(drop)
    }

    fn assert_refuses(&self, path: impl AsRef<Path>, cause: &str) {
        let path = path.as_ref();
        for error in [self.read(path).unwrap_err(), self.write(path, "new").unwrap_err()] {
            assert!(error.message.contains(cause), "{path:?}: {error}");
        }
    }
}

#[test]
fn nothing_outside_the_root_is_reached() {
    let folder = Folder::new();
    folder.link("root/relative", "../secret");
    folder.link("root/absolute", folder.at("secret"));
    folder.link("root/chain", "relative");
    folder.link("root/up", "..");
    folder.link("root/dangling", "../new");
    folder.link("root/sibling", "../root-two");
    let paths = "../secret ../new sub/../../secret ../root-two/secret relative absolute chain \
                 up/secret up/new/file dangling dangling/file sibling/../secret";
    for path in paths.split(' ') {
        folder.assert_refuses(path, "outside");
        folder.assert_refuses(folder.at("root").join(path), "outside");
    }
    assert_eq!([folder.text("secret"), folder.text("root-two/secret")], ["secret"; 2]);
    assert!(!folder.at("new").exists());
}

#[test]
fn links_that_end_inside_are_followed_and_stay_links() {
    let folder = Folder::new();
    folder.link("root/relative", "file");
    folder.link("root/absolute", folder.at("root/file"));
    folder.link("root/round", "../root/relative");
    folder.link("inward", "root/file");
    for path in ["relative", "absolute", "round", "../inward", "sub/../relative"] {
        folder.write(path, path).unwrap();
        assert_eq!([folder.text("root/file"), folder.read(path).unwrap()], [path; 2]);
        assert!(folder.at("root").join(path).is_symlink());
    }
    folder.link("root/dangling", "later/made");
    folder.write("dangling", "new").unwrap();
    assert_eq!(folder.text("root/later/made"), "new");
}

#[test]
fn a_write_spares_a_hard_link_outside() {
    let folder = Folder::new();
    fs::hard_link(folder.at("secret"), folder.at("root/hard")).unwrap();
    folder.write("hard", "new").unwrap();
    assert_eq!([folder.text("secret"), folder.text("root/hard")], ["secret", "new"]);
}

#[test]
fn the_root_may_be_a_link() {
    let folder = Folder::new();
    fs::rename(folder.at("root"), folder.at("real")).unwrap();
    folder.link("root", "real");
    for path in ["root/file", "real/file"] {
        folder.write(folder.at(path), path).unwrap();
        assert_eq!(folder.read(folder.at(path)).unwrap(), path);
    }
    folder.assert_refuses("../secret", "outside");
}

#[test]
fn a_path_back_out_of_a_missing_folder_changes_nothing() {
    let folder = Folder::new();
    folder.link("root/link", "file");
    for path in ["missing/../link", "missing/../../secret"] {
        folder.assert_refuses(path, "does not exist");
    }
    assert!(folder.at("root/link").is_symlink() && !folder.at("root/missing").exists());
}

#[test]
fn what_is_not_a_regular_file_is_refused_without_waiting() {
    let folder = Folder::new();
    assert!(Command::new("mkfifo").arg(folder.at("root/pipe")).status().unwrap().success());
    let _socket = UnixListener::bind(folder.at("root/socket")).unwrap();
    for path in ["pipe", "socket", "sub", ".", ""] {
        folder.assert_refuses(path, "not a regular file");
    }
    folder.link("root/loop", "loop");
    folder.assert_refuses("loop", "too many levels of links");
}

#[test]
fn a_missing_file_is_not_found_until_written_with_its_parents() {
    let folder = Folder::new();
    for path in ["new", "a b/é/new"] {
        assert_eq!(folder.read(path).unwrap_err().code, RpcError::NOT_FOUND);
        folder.write(path, "new").unwrap();
        assert_eq!(folder.read(path).unwrap(), "new");
    }
}

#[test]
fn a_window_of_lines_keeps_their_ends() {
    let folder = Folder::new();
    folder.write("file", "\u{feff}a\r\nb\n\nd").unwrap();
    for (line, limit, text) in [
        (None, None, "\u{feff}a\r\nb\n\nd"),
        (Some(0), Some(1), "\u{feff}a\r\n"),
        (Some(2), Some(2), "b\n\n"),
        (Some(4), Some(u32::MAX), "d"),
        (Some(u32::MAX), None, ""),
        (None, Some(0), ""),
    ] {
        assert_eq!(folder.window("file", line, limit).unwrap(), text);
    }
}

#[test]
fn a_write_keeps_the_mode_and_a_new_file_gets_the_usual_one() {
    let folder = Folder::new();
    let mode = |name| fs::metadata(folder.at(name)).unwrap().permissions().mode() & 0o7777;
    for kept in [0o600, 0o755, 0o666] {
        fs::set_permissions(folder.at("root/file"), fs::Permissions::from_mode(kept)).unwrap();
        folder.write("file", "x").unwrap();
        assert_eq!((mode("root/file"), folder.text("root/file")), (kept, "x".into()));
    }
    folder.write("new", "").unwrap();
    assert_eq!(mode("root/new"), mode("secret"));
    assert_eq!(fs::read_dir(folder.at("root")).unwrap().count(), 3);
}

#[test]
fn a_read_that_is_too_large_or_not_text_is_refused() {
    let (folder, largest) = (Folder::new(), "x".repeat(16 << 20));
    fs::write(folder.at("root/file"), format!("\n{largest}")).unwrap();
    assert!(folder.read("file").unwrap_err().message.contains("16 MiB"));
    assert!(folder.window("file", Some(2), None).unwrap() == largest);
    for (bytes, cause) in [(vec![0; 3 << 20], "16 MiB"), (vec![0xff], "UTF-8")] {
        fs::write(folder.at("root/file"), bytes).unwrap();
        assert!(folder.read("file").unwrap_err().message.contains(cause));
    }
}

#[test]
fn each_session_reaches_its_own_directories() {
    let folder = Folder::new();
    on_threads(async {
        let offer = json!({ "sessionCapabilities": { "additionalDirectories": {} } });
        let hello = json!({ "agentCapabilities": offer });
        let (client, mut agent) = connect_to(Client::builder().files(), hello).await;
        for (id, more) in [("wide", vec![folder.at("root-two")]), ("narrow", vec![])] {
            let request = NewSessionRequest::new(folder.at("root")).additional_directories(more);
            let answer = agent.answer("session/new", json!({ "sessionId": id }));
            tokio::join!(client.new_session_with(request), answer).0.unwrap();
        }
        for (id, code) in [("wide", None), ("narrow", Some(-32603)), ("unknown", Some(-32002))] {
            let params =
                json!({ "sessionId": id, "path": folder.at("root-two/secret"), "content": id });
            for method in ["fs/read_text_file", "fs/write_text_file"] {
                assert_eq!(agent.call(method, params.clone()).await.err().map(|it| it.code), code);
            }
        }
    });
    assert_eq!(folder.text("root-two/secret"), "wide");
}
