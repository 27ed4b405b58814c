//! An editor's side of the protocol, with its framing written out here.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
    folder: TempDir,
    serial: u32,
    /// The latest for each URI.
    published: HashMap<String, Value>,
}

impl Client {
    /// Starts a server, in a folder whose name a URI must escape.
    pub fn spawn() -> Client {
        let folder = TempDir::new().unwrap();
        std::fs::create_dir(folder.path().join("my año")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_forge"));
        command.arg("lsp").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut server = command.spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        Client { server, replies, folder, serial: 0, published: HashMap::new() }
    }

    pub fn start() -> Client {
        let mut client = Client::spawn();
        client.request("initialize", json!({"capabilities": {}}));
        client.notify("initialized", json!({}));
        client
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("my año").join(name)
    }

    pub fn uri(&self, name: &str) -> String {
        format!("file://{}/my%20a%C3%B1o/{name}", self.folder.path().display())
    }

    pub fn send(&mut self, body: &[u8]) {
        let frame = [format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat();
        self.server.stdin.as_mut().unwrap().write_all(&frame).unwrap();
    }

    pub fn receive(&mut self) -> Value {
        let mut header = String::new();
        while !header.ends_with("\r\n\r\n") {
            assert!(self.replies.read_line(&mut header).unwrap() > 0, "the server has gone");
        }
        let length = header.trim().strip_prefix("Content-Length: ").unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        self.replies.read_exact(&mut body).unwrap();
        let message: Value = serde_json::from_slice(&body).unwrap();
        if message["method"] == "textDocument/publishDiagnostics" {
            let uri = message["params"]["uri"].as_str().unwrap();
            self.published.insert(uri.into(), message["params"]["diagnostics"].clone());
        }
        message
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(
            json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string().as_bytes(),
        );
    }

    /// The whole response.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.serial += 1;
        let id = self.serial;
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.send(request.to_string().as_bytes());
        std::iter::repeat_with(|| self.receive()).find(|message| message["id"] == id).unwrap()
    }

    pub fn open(&mut self, name: &str, text: &str) {
        let item = json!({"uri": self.uri(name), "languageId": "bfm", "version": 0, "text": text});
        self.notify("textDocument/didOpen", json!({"textDocument": item}));
    }

    pub fn change(&mut self, name: &str, change: Value) {
        let document = json!({"uri": self.uri(name), "version": 1});
        let params = json!({"textDocument": document, "contentChanges": [change]});
        self.notify("textDocument/didChange", params);
    }

    /// Once the server has dealt with all that was sent.
    pub fn diagnostics(&mut self, name: &str) -> Vec<Value> {
        self.request("$/nothing", Value::Null);
        self.published[&self.uri(name)].as_array().unwrap().clone()
    }

    /// The result of a request about a place in `m.bfm`.
    pub fn ask(&mut self, method: &str, (line, character): (usize, usize)) -> Value {
        let position = json!({"line": line, "character": character});
        let params = json!({"textDocument": {"uri": self.uri("m.bfm")}, "position": position});
        let response = self.request(&format!("textDocument/{method}"), params);
        response.get("result").unwrap_or_else(|| panic!("{method} {position}: {response}")).clone()
    }

    /// Opens `marked` without its `‸`, and asks about that place.
    pub fn ask_in(&mut self, method: &str, marked: &str) -> Value {
        self.open("m.bfm", &marked.replace('‸', ""));
        self.ask(method, end_of(marked.split('‸').next().unwrap()))
    }

    pub fn exit_status(mut self) -> Option<i32> {
        drop(self.server.stdin.take());
        self.server.wait().unwrap().code()
    }
}

pub fn end_of(text: &str) -> (usize, usize) {
    let last = text.rsplit('\n').next().unwrap();
    (text.matches('\n').count(), last.encode_utf16().count())
}

/// The line and character of the start, and then of the end.
pub fn range(holder: &Value) -> [u64; 4] {
    let part = |end: &str, part: &str| {
        holder["range"][end][part].as_u64().unwrap_or_else(|| panic!("{holder}"))
    };
    [
        part("start", "line"),
        part("start", "character"),
        part("end", "line"),
        part("end", "character"),
    ]
}
