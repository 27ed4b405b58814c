//! The language server. It checks the editor's buffers with the compiler itself, in full after each
//! change, and is the only module that knows the protocol.

mod completion;
mod diagnostics;
mod hover;
mod names;
mod text;
mod uri;
mod workspace;

use std::io::{self, BufRead, ErrorKind, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use forge_front::source::FileId;
use forge_front::syntax;
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::{
    DidChangeTextDocument, DidChangeWatchedFiles, DidCloseTextDocument, DidOpenTextDocument,
    DidSaveTextDocument, Exit, Notification as _, PublishDiagnostics,
};
use lsp_types::request::{
    Completion, Formatting, GotoDefinition, HoverRequest, Initialize, Request as _, Shutdown,
    SignatureHelpRequest,
};
use lsp_types::{
    DidCloseTextDocumentParams, PublishDiagnosticsParams, TextDocumentPositionParams, TextEdit, Uri,
};
use serde_json::{Value, from_value, json};
use uri::Spellings;
use workspace::{Checked, Workspace};

/// Serves one client, and says whether it ended the session in good order.
pub fn serve(input: impl BufRead + Send + 'static, output: impl Write) -> io::Result<bool> {
    let messages = read_ahead(input);
    let (workspace, spellings) = Default::default();
    let mut server = Server { output, workspace, spellings, phase: Phase::New };
    loop {
        // Only the last of a burst of changes is checked.
        let waiting = messages.try_recv().ok();
        if waiting.is_none() {
            server.publish_changes()?;
        }
        match waiting.or_else(|| messages.recv().ok()) {
            Some(Message::Request(request)) => server.answer(request)?,
            Some(Message::Response(_)) => {}
            Some(Message::Notification(notice)) if notice.method != Exit::METHOD => {
                server.heed(notice)?
            }
            _ => return Ok(server.phase == Phase::ShutDown),
        }
    }
}

fn read_ahead(mut input: impl BufRead + Send + 'static) -> mpsc::Receiver<Message> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        loop {
            match Message::read(&mut input) {
                Ok(Some(message)) => drop(sender.send(message)),
                Err(error) if error.kind() == ErrorKind::InvalidData => log(error),
                _ => return,
            }
        }
    });
    receiver
}

/// Editors keep a server's standard error as its log.
fn log(fault: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "ignored a message: {fault}");
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    New,
    Running,
    ShutDown,
}

struct Server<W> {
    output: W,
    workspace: Workspace,
    spellings: Spellings,
    phase: Phase,
}

struct Refusal(ErrorCode, String);

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        Refusal(ErrorCode::InvalidParams, error.to_string())
    }
}

impl<W: Write> Server<W> {
    fn answer(&mut self, Request { id, method, mut params }: Request) -> io::Result<()> {
        self.spellings.escape(&mut params);
        // A client that asks after a change expects to have been told of its errors.
        self.publish_changes()?;
        let result = catch_unwind(AssertUnwindSafe(|| self.result(&method, params)));
        let bug = || Refusal(ErrorCode::InternalError, "a bug in forge; its log has more".into());
        let response = match result.unwrap_or_else(|_| Err(bug())) {
            Ok(mut result) => {
                self.spellings.restore(&mut result);
                Response::new_ok(id, result)
            }
            Err(Refusal(code, message)) => Response::new_err(id, code as i32, message),
        };
        Message::from(response).write(&mut self.output)
    }

    fn result(&mut self, method: &str, params: Value) -> Result<Value, Refusal> {
        Ok(match (self.phase, method) {
            (Phase::New, Initialize::METHOD) => {
                self.phase = Phase::Running;
                introduction()
            }
            (Phase::New, _) => {
                return Err(Refusal(ErrorCode::ServerNotInitialized, "not initialized".into()));
            }
            (Phase::ShutDown, _) | (_, Initialize::METHOD) => {
                return Err(Refusal(ErrorCode::InvalidRequest, format!("too late for {method}")));
            }
            (_, Shutdown::METHOD) => {
                self.phase = Phase::ShutDown;
                Value::Null
            }
            (_, HoverRequest::METHOD) => json!(self.at(params, hover::hover)?),
            (_, SignatureHelpRequest::METHOD) => json!(self.at(params, hover::signature)?),
            (_, Completion::METHOD) => json!(self.at(params, completion::complete)?),
            (_, GotoDefinition::METHOD) => json!(self.at(params, names::definition)?),
            (_, Formatting::METHOD) => {
                let uri = from_value(params["textDocument"]["uri"].clone())?;
                json!(self.workspace.checked(&uri).and_then(formatting))
            }
            _ => return Err(Refusal(ErrorCode::MethodNotFound, format!("no method {method}"))),
        })
    }

    /// Asks about one place in an open file.
    fn at<T>(
        &self,
        params: Value,
        ask: fn(&Checked, usize) -> Option<T>,
    ) -> Result<Option<T>, Refusal> {
        let TextDocumentPositionParams { text_document, position } = from_value(params)?;
        let checked = self.workspace.checked(&text_document.uri);
        Ok(checked.and_then(|checked| ask(checked, checked.own().text.offset(position))))
    }

    fn heed(&mut self, Notification { method, mut params }: Notification) -> io::Result<()> {
        if self.phase != Phase::Running {
            return Ok(());
        }
        self.spellings.escape(&mut params);
        let heeded = match method.as_str() {
            DidOpenTextDocument::METHOD => from_value(params).map(|new| self.workspace.open(new)),
            DidChangeTextDocument::METHOD => {
                from_value(params).map(|edit| self.workspace.change(edit))
            }
            DidCloseTextDocument::METHOD => match from_value(params) {
                Ok(DidCloseTextDocumentParams { text_document }) => {
                    self.workspace.close(&text_document.uri);
                    return self.publish(text_document.uri, None, Vec::new());
                }
                Err(error) => Err(error),
            },
            DidSaveTextDocument::METHOD | DidChangeWatchedFiles::METHOD => {
                self.workspace.touch();
                Ok(())
            }
            _ => Ok(()),
        };
        heeded.unwrap_or_else(log);
        Ok(())
    }

    fn publish_changes(&mut self) -> io::Result<()> {
        for uri in self.workspace.recheck() {
            if let Some(checked) = self.workspace.checked(&uri) {
                self.publish(uri, Some(checked.version), diagnostics::of(checked))?;
            }
        }
        Ok(())
    }

    fn publish(
        &mut self,
        uri: Uri,
        version: Option<i32>,
        diagnostics: Vec<lsp_types::Diagnostic>,
    ) -> io::Result<()> {
        let mut params = json!(PublishDiagnosticsParams { uri, diagnostics, version });
        self.spellings.restore(&mut params);
        Message::from(Notification::new(PublishDiagnostics::METHOD.into(), params))
            .write(&mut self.output)
    }
}

fn introduction() -> Value {
    json!({
        "serverInfo": {"name": "forge", "version": env!("CARGO_PKG_VERSION")},
        "capabilities": {
            "positionEncoding": "utf-16",
            // Each change brings the whole text, so a lost message does no lasting harm.
            "textDocumentSync": {"openClose": true, "change": 1, "save": true},
            "hoverProvider": true,
            "signatureHelpProvider": {"triggerCharacters": ["(", ","]},
            "completionProvider": {},
            "definitionProvider": true,
            "documentFormattingProvider": true,
        },
    })
}

/// A file with syntax errors is left as it is; its diagnostics say why.
fn formatting(checked: &Checked) -> Option<Vec<TextEdit>> {
    let text = &checked.own().text;
    let new_text = syntax::format(FileId(0), text).ok()?;
    let edit = TextEdit { range: text.range(0..text.len()), new_text };
    Some(if edit.new_text == **text { Vec::new() } else { vec![edit] })
}
